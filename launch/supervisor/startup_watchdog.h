#pragma once

#include <string>
#include <string_view>
#include <thread>

#include "core/base/clock.h"

// Before the event loops run, a process waits in calls that nothing can interrupt.

namespace holdfast {

/// While it lives, a thread says what the process waits for, and ends it after `timeout`, which is
/// `cluster.wait_seconds`.
class StartupWatchdog {
 public:
  /// `subject` completes "waiting for ...".
  StartupWatchdog(std::string subject, Duration timeout);

 private:
  std::jthread thread_;
};

/// Ends the process at once, as stopped, for a wait that has outlasted `cluster.wait_seconds`.
[[noreturn]] void abandon_wait(std::string_view what, Duration timeout);

}  // namespace holdfast
