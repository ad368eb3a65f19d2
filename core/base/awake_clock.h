#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/base/clock.h"

// Deadlines are measured in awake time, which leaves out the time in which the process did not run,
// as when a scheduler suspends a job. Nothing tells a process of SIGSTOP or of a cgroup's freezer,
// so a suspension is recognized by the gap that it leaves between two readings of the clock.

namespace holdfast {

/// Turns readings of a steady clock into awake time. For one thread at a time.
class AwakeClock {
 public:
  /// A running process must call `read` about this often.
  static constexpr Duration kReadEvery = std::chrono::milliseconds(50);
  /// A longer gap between two readings is a suspension, and counts as kReadEvery.
  static constexpr Duration kLongestGap = 4 * kReadEvery;

  explicit AwakeClock(Instant steady) : last_read_(steady) {}

  /// Makes the time since the last reading count in full.
  void count_until(Instant steady) { last_read_ = steady; }

  Instant read(Instant steady) {
    const Duration gap = steady - std::exchange(last_read_, steady);
    if (gap > kLongestGap) suspended_ += gap - kReadEvery;
    return steady - suspended_;
  }

 private:
  Instant last_read_;
  Duration suspended_{};
};

/// This process's awake time, for any thread, also in a fork. A thread of its own keeps it running
/// while callers block; if that cannot be started, suspensions count. It falls behind
/// `Instant::clock`, so never compare the two, or give it to `wait_until` or `sleep_until`.
Instant awake_now();

/// Calls `wait_for(time_left)` until it returns true, or `timeout` of awake time has passed.
/// Returns its last answer.
template <class WaitFor>
bool wait_awake(Duration timeout, const WaitFor& wait_for) {
  const Instant deadline = awake_now() + timeout;
  for (Duration left = std::max(timeout, Duration{}); !wait_for(left);) {
    left = deadline - awake_now();
    if (left <= Duration{}) return false;
  }
  return true;
}

}  // namespace holdfast
