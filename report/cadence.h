#pragma once

#include <algorithm>

#include "core/base/clock.h"

namespace holdfast {

/// How often whoever waits or works for long says so.
inline constexpr Duration kLineEvery = std::chrono::seconds(5);

/// How long nothing may move before a warning, for a wait that ends at `deadline`.
constexpr Duration stall_after(Duration deadline) {
  return std::min<Duration>(std::chrono::seconds(30), deadline / 2);
}

/// Paces the lines of a loop that runs far more often than it should speak.
class Cadence {
 public:
  /// The first line is due at once.
  Cadence() = default;
  explicit Cadence(Instant first) : due_(first) {}

  /// If it is true, the caller says its line, and the next is due kLineEvery later.
  bool is_due(Instant now) {
    if (now < due_) return false;
    due_ = now + kLineEvery;
    return true;
  }

 private:
  Instant due_;
};

}  // namespace holdfast
