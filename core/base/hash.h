#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace holdfast {

/// XXH3-64. Checkpoints store these values, so the function may never change.
std::uint64_t hash_bytes(std::span<const std::byte> bytes);

inline std::uint64_t hash_text(std::string_view text) {
  return hash_bytes(std::as_bytes(std::span(text)));
}

/// CRC32C, rotated and offset as in TFRecord files.
std::uint32_t masked_crc(std::string_view bytes);

}  // namespace holdfast
