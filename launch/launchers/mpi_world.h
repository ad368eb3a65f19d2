#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/mpi_session.h"
#include "core/base/clock.h"
#include "launch/supervisor/startup_watchdog.h"

namespace holdfast {

/// MPI, in a supervisor: Open MPI ends the job if a process that has initialized it dies.
///
/// MPI's calls have no deadline, so if the meeting, or finalizing, takes longer than `timeout` the
/// process says so and exits with kStopped. A rank may make one, on a main thread; see
/// `can_start_mpi`.
class MpiWorld {
 public:
  /// Whether MPI is only for the ranks to find each other, or also for an MpiRelay.
  enum class Use : std::uint8_t { meeting, training };

  /// Throws InputError if the machine has no Open MPI to match mpirun.
  explicit MpiWorld(Duration timeout, Use use = Use::meeting);
  MpiWorld(const MpiWorld&) = delete;
  MpiWorld& operator=(const MpiWorld&) = delete;
  MpiWorld(MpiWorld&&) = delete;
  MpiWorld& operator=(MpiWorld&&) = delete;
  ~MpiWorld();

  std::size_t rank() const { return session_->rank(); }
  /// Every rank's `text`, by rank.
  std::vector<std::string> all_gather(std::string_view text) const {
    return session_->all_gather(text);
  }

  /// The world was made with `Use::training`, and this MPI takes calls from another thread.
  bool can_train() const { return session_->allows_channels(); }
  void end_meeting() { watchdog_.reset(); }

 private:
  Duration timeout_;
  std::optional<StartupWatchdog> watchdog_;
  std::unique_ptr<MpiSession> session_;
};

}  // namespace holdfast
