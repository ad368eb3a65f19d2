#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "core/base/random.h"

namespace holdfast {

/// A shuffle of 0 to `size` - 1 that is computed, not stored, so a worker can enter it anywhere.
///
/// A Feistel network permutes the numbers of 2h bits, for the least h that covers `size`. Applying
/// it again until the result is below `size` (cycle walking) leaves a permutation of just those.
class Permutation {
 public:
  constexpr Permutation(std::uint64_t size, RandomKey key)
      : size_(size),
        half_bits_(std::max<std::uint64_t>((std::bit_width(size - 1) + 1) / 2, kMinHalfBits)),
        key_(key) {}

  /// `position` must be below the size.
  constexpr std::uint64_t at(std::uint64_t position) const {
    do {
      position = scramble(position);
    } while (position >= size_);
    return position;
  }

 private:
  /// Narrower halves favour some orders noticeably.
  static constexpr std::uint64_t kMinHalfBits = 3;
  static constexpr std::uint64_t kRounds = 6;

  constexpr std::uint64_t scramble(std::uint64_t value) const {
    const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
    std::uint64_t left = value >> half_bits_;
    std::uint64_t right = value & mask;
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (key_.bits((right * kRounds) + round) & mask));
    }
    return (left << half_bits_) | right;
  }

  std::uint64_t size_;
  std::uint64_t half_bits_;
  RandomKey key_;
};

}  // namespace holdfast
