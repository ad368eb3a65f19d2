#include "tests/support/tfrecord.h"

#include <bit>

namespace holdfast {
namespace {

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string checksum(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78U);
  }
  return bytes_of<std::uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8U);
}

}  // namespace

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
  return bytes + static_cast<char>(number);
}

std::string delimited(int field, std::string_view bytes) {
  return varint((field * 8) + 2) + varint(bytes.size()) + std::string(bytes);
}

std::string float_list(const std::vector<float>& values) {
  std::string packed;
  for (const float value : values) packed += bytes_of(value);
  return delimited(2, delimited(1, packed));
}

std::string int_list(const std::vector<std::int64_t>& values) {
  std::string packed;
  for (const std::int64_t value : values) packed += varint(static_cast<std::uint64_t>(value));
  return delimited(3, delimited(1, packed));
}

std::string bytes_list(const std::vector<std::string>& values) {
  std::string list;
  for (const std::string& value : values) list += delimited(1, value);
  return delimited(1, list);
}

std::string keyed(std::string_view key, std::string_view feature) {
  return delimited(1, delimited(1, delimited(1, key) + delimited(2, feature)));
}

std::string keyed_steps(std::string_view key, const std::vector<std::string>& features) {
  std::string list;
  for (const std::string& feature : features) list += delimited(1, feature);
  return delimited(2, delimited(1, delimited(1, key) + delimited(2, list)));
}

std::string framed(std::string_view payload) {
  const std::string length = bytes_of<std::uint64_t>(payload.size());
  return length + checksum(length) + std::string(payload) + checksum(payload);
}

}  // namespace holdfast
