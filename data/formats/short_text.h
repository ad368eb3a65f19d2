#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace holdfast {

/// The 1 to 8 bytes of `text` as a number, the first one lowest. It reads no byte beyond them, and
/// does not branch on the length, which no processor could predict for the cells of a table.
[[gnu::always_inline]] inline std::uint64_t short_text_bits(std::string_view text) {
  static_assert(std::endian::native == std::endian::little);
  const std::size_t size = text.size();
  const auto byte_at = [&](std::size_t at) {
    return std::uint64_t{static_cast<std::uint8_t>(text[at])} << (8 * at);
  };
  // Two halves that may overlap. A text too short for them is covered by three single bytes.
  const std::array<const char*, 2> sources{"\0\0\0", &text.front()};
  const std::size_t has_halves = size >= 4 ? 1 : 0;
  const std::size_t second = (size - 4) * has_halves;
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  std::memcpy(&low, sources[has_halves], sizeof low);
  std::memcpy(&high, sources[has_halves] + second, sizeof high);
  return low | (std::uint64_t{high} << (8 * second)) | byte_at(0) | byte_at(size / 2) |
         byte_at(size - 1);
}

}  // namespace holdfast
