#pragma once

#include <utility>

#include "core/protocol/control_messages.h"

namespace holdfast {

/// Notices that this process has been frozen, as a scheduler suspends a job, so that the lost time
/// is not held against anybody. It must be asked at every tick.
class FreezeDetector {
 public:
  explicit FreezeDetector(Instant now) : asked_(now) {}

  /// The time since the last call if that is too long for a running process, and otherwise zero.
  Duration frozen_for(Instant now) {
    const Duration gap = now - std::exchange(asked_, now);
    return gap > kLongestGap ? gap : Duration{};
  }

  static constexpr Duration kLongestGap = 2 * kHeartbeat;

 private:
  Instant asked_;
};

}  // namespace holdfast
