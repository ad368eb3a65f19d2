#pragma once

#include <optional>
#include <vector>

#include "cli/chaos/process_handle.h"
#include "cli/chaos/report.h"
#include "cli/chaos/run.h"
#include "cli/chaos/schedule.h"

namespace holdfast {

/// Carries out a schedule on a run, and pairs each fault with the recovery that the job reports.
/// A fault may fall during the recovery from another, but after a few it waits for training to get
/// further than it ever was, so that no schedule keeps a job from ending.
class FaultInjector {
 public:
  /// The job ends at `last_step`. Faults go into `report` as they land.
  FaultInjector(ChaosRun& run, FaultSchedule schedule, Step last_step, ChaosReport& report,
                Say say);
  FaultInjector(const FaultInjector&) = delete;
  FaultInjector& operator=(const FaultInjector&) = delete;
  FaultInjector(FaultInjector&&) = delete;
  FaultInjector& operator=(FaultInjector&&) = delete;
  /// Thaws whatever is still frozen.
  ~FaultInjector();

  /// Call it after each look at the run. Throws Error.
  void advance();
  /// Call it once the run has ended.
  void finish();

 private:
  struct OpenFault {
    /// Its place in the report's faults.
    std::size_t number = 0;
    /// Not empty. The first is the replica, or its supervisor if that is hit.
    std::vector<ProcessHandle> processes;
    std::optional<Instant> thaw_at;
    /// When the process died or thawed.
    std::optional<Instant> over_at;
    bool is_printed = false;

    bool signal(int number) const;
  };

  void inject(Instant now);
  /// Carries out the next fault on this replica, if it is still there.
  bool hit(const ReplicaStatus& replica, Instant now);
  /// A supervisor is dead, dying or frozen, so that the job might not outlive the loss of another.
  bool has_host_down() const;
  std::vector<ReplicaStatus> targets(Role role) const;
  void match_recoveries();
  void update(OpenFault& open, Instant now);
  void print(OpenFault& open);
  Fault& fault_of(const OpenFault& open) const { return report_.faults[open.number]; }

  ChaosRun& run_;
  FaultSchedule schedule_;
  Step last_step_;
  ChaosReport& report_;
  Say say_;
  std::optional<PlannedFault> next_;
  std::vector<OpenFault> open_faults_;
  /// The furthest that training has got, and when.
  Step reached_ = 0;
  Instant reached_at_;
  std::uint32_t faults_since_reached_ = 0;
  /// The time of the last fault, or else the start of training.
  Instant injected_at_;
};

}  // namespace holdfast
