#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/base/random.h"
#include "data/record_source.h"

namespace holdfast {

/// These decide the order of the examples, so a checkpoint can only go on with the same ones.
struct LaneSizes {
  /// How much of the files all the lanes together shuffle at a time.
  std::uint64_t window_bytes = 64 << 20;
  /// The most blocks in those windows, which bounds the files to open before the first step.
  std::uint64_t most_blocks = 4096;
  /// The fewest, for files that cannot be cut: so many are read side by side.
  std::uint64_t fewest_blocks = 64;
};

struct Ordering {
  /// Nothing for the order of the files.
  std::optional<RandomKey> shuffle;
  /// Each lane has a stretch of its own. Otherwise the lanes go through the data side by side.
  bool in_stretches = false;
};

/// Who reads which blocks when, as a function of the seed, the listing and the number of lanes.
///
/// Lanes form teams. A team reads one round of blocks after another, and deals their records to its
/// lanes. Each lane is a team of its own if there are blocks enough to even out; small data, or one
/// large file that cannot be cut, goes to one team of all the lanes.
///
/// When shuffling, a round takes a block from each stretch of the data, so that it is a fair sample
/// even of sorted data. Otherwise it is a run of blocks.
class LanePlan {
 public:
  LanePlan(const RecordSource& source, std::uint32_t lanes, const Ordering& order,
           const LaneSizes& sizes);

  std::uint32_t lanes() const { return lanes_; }
  std::uint32_t teams() const { return teams_; }
  /// Of each team, in an epoch.
  std::uint64_t rounds() const { return rounds_; }
  /// A team's share of the window.
  std::uint64_t window_bytes() const { return window_bytes_; }
  bool is_shuffled() const { return shuffle_.has_value(); }

  /// Whether there is but one round of all the blocks.
  bool is_one_round() const { return teams_ * rounds_ == 1; }
  /// Whether a round has other blocks in another epoch.
  bool varies_by_epoch() const { return shuffle_ && !is_one_round(); }

  std::vector<std::uint64_t> blocks_of(std::uint64_t epoch, std::uint32_t team,
                                       std::uint64_t round) const;

 private:
  std::uint64_t blocks_;
  std::uint32_t lanes_;
  std::optional<RandomKey> shuffle_;
  bool in_stretches_;
  std::uint32_t teams_ = 1;
  std::uint64_t rounds_ = 1;
  std::uint64_t window_bytes_;
};

}  // namespace holdfast
