#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <span>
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
      for (std::uint64_t round = 0; round < kRounds; ++round) position = mixed(position, round);
    } while (position >= size_);
    return position;
  }

  /// Replaces each position with its `at`. One takes a long chain of multiplications and a number
  /// of turns that cannot be predicted, so several together are much quicker.
  template <std::size_t kMost>
  void permute(std::array<std::uint64_t, kMost>& positions, std::size_t count) const {
    std::array<std::size_t, kMost> open{};
    std::iota(open.begin(), open.end(), 0);
    while (count > 0) {
      const std::span<const std::size_t> turn = std::span(open).first(std::exchange(count, 0));
      for (std::uint64_t round = 0; round < kRounds; ++round) {
        for (const std::size_t index : turn) positions[index] = mixed(positions[index], round);
      }
      for (const std::size_t index : turn) {
        open[count] = index;
        count += positions[index] >= size_ ? 1 : 0;
      }
    }
  }

 private:
  /// Narrower halves favour some orders noticeably.
  static constexpr std::uint64_t kMinHalfBits = 3;
  static constexpr std::uint64_t kRounds = 6;

  /// One round of the network.
  constexpr std::uint64_t mixed(std::uint64_t value, std::uint64_t round) const {
    const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
    const std::uint64_t right = value & mask;
    return (right << half_bits_) |
           ((value >> half_bits_) ^ (key_.bits((right * kRounds) + round) & mask));
  }

  std::uint64_t size_;
  std::uint64_t half_bits_;
  RandomKey key_;
};

}  // namespace holdfast
