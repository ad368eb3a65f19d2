#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/clock.h"
#include "launch/supervisor/startup_watchdog.h"

namespace holdfast {

/// MPI, in a supervisor: Open MPI ends the job if a process that has initialized it dies.
///
/// MPI's calls have no deadline, so if the meeting, or finalizing, takes longer than `timeout` the
/// process says so and exits with kStopped. A process may make one, on its main thread.
class MpiWorld {
 public:
  /// Whether MPI is only for the ranks to find each other, or also for an MpiRelay.
  enum class Use : std::uint8_t { meeting, training };

  explicit MpiWorld(Duration timeout, Use use = Use::meeting);
  MpiWorld(const MpiWorld&) = delete;
  MpiWorld& operator=(const MpiWorld&) = delete;
  MpiWorld(MpiWorld&&) = delete;
  MpiWorld& operator=(MpiWorld&&) = delete;
  ~MpiWorld();

  std::size_t rank() const { return static_cast<std::size_t>(rank_); }
  /// Every rank's `text`, by rank.
  std::vector<std::string> all_gather(std::string_view text) const;

  /// The world was made with `Use::training`, and this MPI takes calls from another thread.
  bool can_train() const { return can_train_; }
  void end_meeting() { watchdog_.reset(); }

 private:
  Duration timeout_;
  std::optional<StartupWatchdog> watchdog_;
  bool can_train_ = false;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace holdfast
