#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "core/base/random.h"
#include "data/formats/format.h"
#include "data/lanes/permutation.h"

namespace holdfast {

/// How a split's examples are ordered and shared among lanes.
struct Ordering {
  /// Nothing for the order of the files.
  std::optional<RandomKey> shuffle;
  /// Each lane has a contiguous part. Otherwise lane `l` of `n` has places `l`, `l + n` and so on.
  bool is_contiguous = false;
};

/// Which of `size` numbered items one lane takes, and in which order. Checkpoints store places in
/// this order, so it may never change.
class LaneOrder {
 public:
  /// `lane` is this lane's number among the lanes that share the items.
  LaneOrder(std::uint64_t size, Block lane, const Ordering& ordering)
      : first_(ordering.is_contiguous ? lane.begin(size) : lane.index),
        stride_(ordering.is_contiguous ? 1 : lane.count),
        length_(ordering.is_contiguous ? lane.end(size) - first_
                                       : (size + lane.count - 1 - lane.index) / lane.count),
        is_shuffled_(ordering.shuffle.has_value()),
        permutation_(size, ordering.shuffle.value_or(RandomKey(0))) {}

  /// How many items the lane has.
  std::uint64_t length() const { return length_; }
  /// The number of the item that follows the lane's first `taken`, which is below `length`.
  std::uint64_t at(std::uint64_t taken) const {
    const std::uint64_t place = first_ + (taken * stride_);
    return is_shuffled_ ? permutation_.at(place) : place;
  }
  /// Fills `numbers` with `at` from `taken` on, and returns how many the lane had left for it.
  template <std::size_t kMost>
  std::size_t list(std::uint64_t taken, std::array<std::uint64_t, kMost>& numbers) const {
    const std::size_t count = std::min<std::uint64_t>(kMost, length_ - std::min(taken, length_));
    for (std::size_t i = 0; i < count; ++i) numbers[i] = first_ + ((taken + i) * stride_);
    if (is_shuffled_) permutation_.permute(numbers, count);
    return count;
  }

 private:
  std::uint64_t first_;
  std::uint64_t stride_;
  std::uint64_t length_;
  bool is_shuffled_;
  Permutation permutation_;
};

}  // namespace holdfast
