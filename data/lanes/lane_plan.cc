#include "data/lanes/lane_plan.h"

#include <algorithm>

#include "data/blocks.h"
#include "data/lanes/permutation.h"

namespace holdfast {
namespace {

constexpr std::uint32_t kMostLaneGroups = 32;
/// With so many of the largest block each, groups end within a small part of an epoch of each
/// other.
constexpr std::uint64_t kBlocksToEvenOut = 8;

}  // namespace

LanePlan::LanePlan(const RecordSource& source, std::uint32_t lanes, const Ordering& order,
                   const LaneSizes& sizes)
    : blocks_(source.blocks()),
      lanes_(lanes),
      shuffle_(order.shuffle),
      is_contiguous_(order.is_contiguous),
      buffer_bytes_(sizes.buffer_bytes) {
  if (source.bytes() <= sizes.buffer_bytes && blocks_ <= sizes.most_blocks) return;

  const std::uint64_t affordable = source.bytes() / (source.largest_block() * kBlocksToEvenOut);
  for (std::uint32_t groups = 2; groups <= std::min(lanes, kMostLaneGroups); ++groups) {
    if (lanes % groups == 0 && groups <= affordable) groups_ = groups;
  }
  buffer_bytes_ = std::max<std::uint64_t>(sizes.buffer_bytes / groups_, 1);
  const std::uint64_t fewest = has_large_blocks(source.listing())
                                   ? std::max<std::uint64_t>(sizes.fewest_large_blocks, groups_)
                                   : sizes.fewest_blocks;
  const std::uint64_t at_a_time = std::clamp(sizes.buffer_bytes / (source.bytes() / blocks_),
                                             fewest, std::max(fewest, sizes.most_blocks));
  block_sets_ = (blocks_ + at_a_time - 1) / at_a_time;
}

std::vector<std::uint64_t> LanePlan::blocks_of(std::uint64_t epoch, std::uint32_t group,
                                               std::uint64_t block_set) const {
  const Block set{
      .index = is_contiguous_ ? (group * block_sets_) + block_set : (block_set * groups_) + group,
      .count = block_sets_ * groups_};
  std::vector<std::uint64_t> blocks;
  if (!varies_by_epoch()) {
    for (std::uint64_t block = set.begin(blocks_); block < set.end(blocks_); ++block) {
      blocks.push_back(block);
    }
    return blocks;
  }
  // Each stretch has a block for every set of every group, and where the stretches begin moves with
  // the epoch.
  const RandomKey key = shuffle_->with("blocks").with(epoch);
  const std::uint64_t shift = key.with("shift").below(blocks_, 0);
  for (std::uint64_t first = 0; first < blocks_; first += set.count) {
    const std::uint64_t place = first + Permutation(set.count, key.with(first)).at(set.index);
    if (place < blocks_) blocks.push_back((place + shift) % blocks_);
  }
  return blocks;
}

}  // namespace holdfast
