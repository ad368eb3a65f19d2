#include "data/lanes/lane_plan.h"

#include <algorithm>

#include "data/lanes/permutation.h"

namespace holdfast {
namespace {

constexpr std::uint32_t kMostTeams = 32;
/// With so many of the largest block each, teams end within a small part of an epoch of each other.
constexpr std::uint64_t kBlocksToEvenOut = 8;

}  // namespace

LanePlan::LanePlan(const RecordSource& source, std::uint32_t lanes, const Ordering& order,
                   const LaneSizes& sizes)
    : blocks_(source.blocks()),
      lanes_(lanes),
      shuffle_(order.shuffle),
      in_stretches_(order.in_stretches),
      window_bytes_(sizes.window_bytes) {
  if (source.bytes() <= sizes.window_bytes && blocks_ <= sizes.most_blocks) return;

  const std::uint64_t affordable = source.bytes() / (source.largest_block() * kBlocksToEvenOut);
  for (std::uint32_t teams = 2; teams <= std::min(lanes, kMostTeams); ++teams) {
    if (lanes % teams == 0 && teams <= affordable) teams_ = teams;
  }
  window_bytes_ = std::max<std::uint64_t>(sizes.window_bytes / teams_, 1);
  const std::uint64_t at_a_time = std::clamp(sizes.window_bytes / (source.bytes() / blocks_),
                                             sizes.fewest_blocks, sizes.most_blocks);
  rounds_ = (blocks_ + at_a_time - 1) / at_a_time;
}

std::vector<std::uint64_t> LanePlan::blocks_of(std::uint64_t epoch, std::uint32_t team,
                                               std::uint64_t round) const {
  const Block turn{.index = in_stretches_ ? (team * rounds_) + round : (round * teams_) + team,
                   .count = rounds_ * teams_};
  std::vector<std::uint64_t> blocks;
  if (!varies_by_epoch()) {
    for (std::uint64_t block = turn.begin(blocks_); block < turn.end(blocks_); ++block) {
      blocks.push_back(block);
    }
    return blocks;
  }
  // Each stretch has a block for every turn, and where the stretches begin moves with the epoch.
  const RandomKey key = shuffle_->with("blocks").with(epoch);
  const std::uint64_t shift = key.with("shift").below(blocks_, 0);
  for (std::uint64_t first = 0; first < blocks_; first += turn.count) {
    const std::uint64_t place = first + Permutation(turn.count, key.with(first)).at(turn.index);
    if (place < blocks_) blocks.push_back((place + shift) % blocks_);
  }
  return blocks;
}

}  // namespace holdfast
