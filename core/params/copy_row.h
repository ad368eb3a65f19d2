#pragma once

#include <cstddef>
#include <cstring>

namespace holdfast {

/// Copies one row inline. Rows are so short that a call of memcpy would cost more than the copy.
template <std::size_t kChunk = 16>
inline void copy_row(const float* from, std::size_t width, float* to) {
  for (; width >= kChunk; width -= kChunk, from += kChunk, to += kChunk) {
    std::memcpy(to, from, kChunk * sizeof(float));
  }
  if constexpr (kChunk > 1) {
    if (width > 0) copy_row<kChunk / 4>(from, width, to);
  }
}

}  // namespace holdfast
