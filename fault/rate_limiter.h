#pragma once

#include <algorithm>
#include <cstddef>

#include "core/base/clock.h"

namespace holdfast {

/// A token bucket for work of O(replicas) that any replica can trigger, which would otherwise be
/// O(replicas²). A small cluster never uses it up.
class RateLimiter {
 public:
  /// One visit is earned in each `interval`, and at most `burst` of them are saved up.
  RateLimiter(Duration interval, std::size_t burst) : interval_(interval), burst_(burst) {}

  /// False while earlier grants have used more than was earned. Otherwise the visits are granted,
  /// however many they are.
  bool grant(std::size_t visits, Instant now) {
    if (spent_until_ > now) return false;
    spent_until_ = std::max(spent_until_, now - time_for(burst_)) + time_for(visits);
    return true;
  }

 private:
  Duration time_for(std::size_t visits) const {
    return interval_ * static_cast<Duration::rep>(visits);
  }

  Duration interval_;
  std::size_t burst_;
  Instant spent_until_ = Instant::min();
};

}  // namespace holdfast
