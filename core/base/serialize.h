#pragma once

#include <boost/pfr.hpp>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

#include "core/base/clock.h"
#include "core/base/error.h"

namespace holdfast {

// Plain structs as bytes, for processes of one release: fields in order, numbers little-endian,
// sequences after a 32-bit length, and optionals after a flag. Nothing stored uses it.
// For source files only: this header is slow to compile.

static_assert(std::endian::native == std::endian::little);

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, Duration>;

template <class T>
concept Resizable = requires(T sequence) { sequence.resize(0); };

template <class T>
concept ScalarSequence = Resizable<T> && Scalar<typename T::value_type>;

template <class T>
concept FixedArray = requires(T array) { array.fill({}); };

template <class T>
concept Nullable = requires(T optional) { optional.has_value(); };

inline void append_bytes(std::vector<std::byte>& out, const void* bytes, std::size_t count) {
  const std::size_t start = out.size();
  out.resize(start + count);
  if (count > 0) std::memcpy(&out[start], bytes, count);
}

/// Appends `value` to `out`.
template <class T>
void serialize(std::vector<std::byte>& out, const T& value) {
  if constexpr (Scalar<T>) {
    append_bytes(out, &value, sizeof value);
  } else if constexpr (ScalarSequence<T>) {
    serialize(out, static_cast<std::uint32_t>(value.size()));
    append_bytes(out, value.data(), std::span(value).size_bytes());
  } else if constexpr (Resizable<T> || FixedArray<T>) {
    if constexpr (Resizable<T>) serialize(out, static_cast<std::uint32_t>(value.size()));
    for (const auto& element : value) serialize(out, element);
  } else if constexpr (Nullable<T>) {
    serialize(out, value.has_value());
    if (value) serialize(out, *value);
  } else if constexpr (!std::is_empty_v<T>) {
    boost::pfr::for_each_field(value, [&](const auto& field) { serialize(out, field); });
  }
}

inline void require_bytes(std::span<const std::byte> in, std::size_t count) {
  if (in.size() < count) throw Error("a message ends too soon");
}

inline void take_bytes(std::span<const std::byte>& in, void* bytes, std::size_t count) {
  require_bytes(in, count);
  if (count > 0) std::memcpy(bytes, in.data(), count);
  in = in.subspan(count);
}

/// Takes `value` from the start of `in`, reusing its memory. Throws Error if `in` ends too soon.
template <class T>
void deserialize(std::span<const std::byte>& in, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    std::uint8_t byte = 0;
    deserialize(in, byte);
    value = byte != 0;
  } else if constexpr (Scalar<T>) {
    take_bytes(in, &value, sizeof value);
  } else if constexpr (Resizable<T>) {
    std::uint32_t size = 0;
    deserialize(in, size);
    require_bytes(in, size);
    value.resize(size);
    if constexpr (ScalarSequence<T>) {
      take_bytes(in, value.data(), std::span(value).size_bytes());
    } else {
      for (auto& element : value) deserialize(in, element);
    }
  } else if constexpr (FixedArray<T>) {
    for (auto& element : value) deserialize(in, element);
  } else if constexpr (Nullable<T>) {
    bool present = false;
    deserialize(in, present);
    if (!present) return value.reset();
    deserialize(in, value ? *value : value.emplace());
  } else if constexpr (!std::is_empty_v<T>) {
    boost::pfr::for_each_field(value, [&](auto& field) { deserialize(in, field); });
  }
}

}  // namespace holdfast
