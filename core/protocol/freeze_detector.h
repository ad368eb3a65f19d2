#pragma once

#include <algorithm>
#include <utility>

#include "core/protocol/control_messages.h"

namespace holdfast {

/// Notices that this process has been frozen, as a scheduler suspends a job, so that the lost time
/// is not held against anybody. It must be asked at every tick.
class FreezeDetector {
 public:
  explicit FreezeDetector(Instant now) : asked_(now), thawed_(now) {}

  /// The time since the last call if that is too long for a running process, and otherwise zero.
  Duration frozen_for(Instant now) {
    const Duration gap = now - std::exchange(asked_, now);
    // A shorter gap may be one large update.
    if (gap > 5 * kHeartbeat) thawed_ = now;
    return gap > kLongestGap ? gap : Duration{};
  }

  /// Shortens the waits that `shard` reports to the time since this process was last frozen.
  void excuse(ShardReport& shard) const {
    shard.late_for = std::min(shard.late_for, asked_ - thawed_);
    shard.follower_late_for = std::min(shard.follower_late_for, asked_ - thawed_);
  }

  static constexpr Duration kLongestGap = 2 * kHeartbeat;

 private:
  Instant asked_;
  Instant thawed_;
};

}  // namespace holdfast
