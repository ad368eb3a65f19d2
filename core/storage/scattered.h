#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "core/storage/store.h"

namespace holdfast {

struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  std::uint64_t end() const { return offset + size; }
};

/// Calls `take(index, bytes)` for each of `ranges`, which rise and do not overlap. Those that are
/// at most `seek_bytes` apart are read together, in bounded memory. Throws as the file does.
void read_scattered(const ReadableFile& file, std::span<const ByteRange> ranges,
                    std::size_t seek_bytes, const std::function<void(std::size_t, Bytes)>& take);

}  // namespace holdfast
