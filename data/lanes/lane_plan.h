#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/base/random.h"
#include "data/lanes/lane_order.h"
#include "data/record_source.h"

namespace holdfast {

/// These decide the order of the examples, so a checkpoint can only go on with the same ones.
struct LaneSizes {
  /// How much of the files all the lanes together shuffle at a time.
  std::uint64_t buffer_bytes = 64 << 20;
  /// The most blocks in all the shuffle buffers, which bounds the files to open before the first
  /// step.
  std::uint64_t most_blocks = 4096;
  /// The fewest blocks in a set, for files that cannot be cut: so many are read side by side.
  std::uint64_t fewest_blocks = 64;
  /// Likewise for large row groups.
  std::uint64_t fewest_large_blocks = 8;
};

/// Which lanes read which blocks when, as a function of the seed, the listing and the number of
/// lanes.
///
/// Lanes form groups. A group reads one set of blocks after another into a shuffle buffer, whose
/// entries its lanes share out. Each lane is a group of its own if there are blocks enough to even
/// out; small data, or one large file that cannot be cut, goes to one group of all the lanes.
///
/// When shuffling, a block set takes a block from each stretch of the data, so that it is a fair
/// sample even of sorted data. Otherwise it is a run of blocks.
class LanePlan {
 public:
  LanePlan(const RecordSource& source, std::uint32_t lanes, const Ordering& order,
           const LaneSizes& sizes);

  std::uint32_t lanes() const { return lanes_; }
  std::uint32_t groups() const { return groups_; }
  /// How many each group reads in an epoch.
  std::uint64_t block_sets() const { return block_sets_; }
  /// A group's share of `LaneSizes::buffer_bytes`.
  std::uint64_t buffer_bytes() const { return buffer_bytes_; }
  bool is_shuffled() const { return shuffle_.has_value(); }

  /// Whether one set has all the blocks.
  bool has_one_block_set() const { return groups_ * block_sets_ == 1; }
  /// Whether a set has other blocks in another epoch.
  bool varies_by_epoch() const { return shuffle_ && !has_one_block_set(); }

  std::vector<std::uint64_t> blocks_of(std::uint64_t epoch, std::uint32_t group,
                                       std::uint64_t block_set) const;

 private:
  std::uint64_t blocks_;
  std::uint32_t lanes_;
  std::optional<RandomKey> shuffle_;
  bool is_contiguous_;
  std::uint32_t groups_ = 1;
  std::uint64_t block_sets_ = 1;
  std::uint64_t buffer_bytes_;
};

}  // namespace holdfast
