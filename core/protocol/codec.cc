#include "core/protocol/codec.h"

#include <bit>
#include <boost/pfr/core.hpp>
#include <cstring>
#include <type_traits>

#include "core/base/error.h"

namespace holdfast {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, Duration>;

template <class T>
concept Sequence = requires(T sequence) { sequence.resize(0); };

template <class T>
concept Optional = requires(T optional) { optional.has_value(); };

template <class T>
void write(std::vector<std::byte>& out, const T& value) {
  if constexpr (Scalar<T>) {
    const std::size_t start = out.size();
    out.resize(start + sizeof value);
    std::memcpy(&out[start], &value, sizeof value);
  } else if constexpr (Sequence<T>) {
    write(out, static_cast<std::uint32_t>(value.size()));
    for (const auto& element : value) write(out, element);
  } else if constexpr (Optional<T>) {
    write(out, value.has_value());
    if (value) write(out, *value);
  } else if constexpr (!std::is_empty_v<T>) {
    boost::pfr::for_each_field(value, [&](const auto& field) { write(out, field); });
  }
}

void require_bytes(std::span<const std::byte> in, std::size_t count) {
  if (in.size() < count) throw Error("a message ends too soon");
}

template <class T>
void read(std::span<const std::byte>& in, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    std::uint8_t byte = 0;
    read(in, byte);
    value = byte != 0;
  } else if constexpr (Scalar<T>) {
    require_bytes(in, sizeof value);
    std::memcpy(static_cast<void*>(&value), in.data(), sizeof value);
    in = in.subspan(sizeof value);
  } else if constexpr (Sequence<T>) {
    std::uint32_t size = 0;
    read(in, size);
    require_bytes(in, size);
    value.resize(size);
    for (auto& element : value) read(in, element);
  } else if constexpr (Optional<T>) {
    bool present = false;
    read(in, present);
    if (!present) return value.reset();
    read(in, value ? *value : value.emplace());
  } else if constexpr (!std::is_empty_v<T>) {
    boost::pfr::for_each_field(value, [&](auto& field) { read(in, field); });
  }
}

template <std::size_t Index = 0>
Message read_kind(std::size_t kind, std::span<const std::byte>& in, Messages::OneOfEach& messages) {
  if constexpr (Index == std::variant_size_v<Message>) {
    throw Error("a message is of no known kind");
  } else {
    if (kind != Index) return read_kind<Index + 1>(kind, in, messages);
    read(in, std::get<Index>(messages));
    return &std::get<Index>(messages);
  }
}

}  // namespace

std::span<const std::byte> Codec::encode(Message message) {
  encoded_.clear();
  write(encoded_, static_cast<std::uint8_t>(message.index()));
  std::visit([&](const auto* body) { write(encoded_, *body); }, message);
  return encoded_;
}

Message Codec::decode(std::span<const std::byte> bytes) {
  std::uint8_t kind = 0;
  read(bytes, kind);
  const Message message = read_kind(kind, bytes, decoded_);
  if (!bytes.empty()) throw Error("a message goes on after its end");
  return message;
}

}  // namespace holdfast
