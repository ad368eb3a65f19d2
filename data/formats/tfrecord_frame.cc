#include "data/formats/tfrecord_frame.h"

#include <bit>
#include <cstring>

#include "core/base/hash.h"

namespace holdfast {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Number>
Number load(const char* bytes) {
  Number number = 0;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

}  // namespace

bool has_sound_footer(std::string_view bytes) {
  const std::size_t length = bytes.size() - kFrameFooterBytes;
  return masked_crc(bytes.substr(0, length)) == load<std::uint32_t>(&bytes[length]);
}

std::optional<std::uint64_t> frame_length(std::string_view bytes) {
  if (bytes.size() < kFrameHeaderBytes || !has_sound_footer(bytes.substr(0, kFrameHeaderBytes))) {
    return std::nullopt;
  }
  return load<std::uint64_t>(&bytes.front());
}

std::optional<std::size_t> find_frame(std::string_view bytes) {
  for (std::size_t at = 0; at + kFrameHeaderBytes <= bytes.size(); ++at) {
    if (load<std::uint32_t>(&bytes[at + 4]) != 0) continue;
    // Runs of zeros are common, and are no header.
    const bool is_blank =
        load<std::uint32_t>(&bytes[at]) == 0 && load<std::uint32_t>(&bytes[at + 8]) == 0;
    if (!is_blank && frame_length(bytes.substr(at))) return at;
  }
  return std::nullopt;
}

}  // namespace holdfast
