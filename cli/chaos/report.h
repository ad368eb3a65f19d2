#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/chaos/run.h"
#include "cli/chaos/schedule.h"

namespace holdfast {

/// A signal that reached a replica, or its supervisor or host, before the job had ended.
struct Fault {
  ReplicaName name;
  FaultKind kind = FaultKind::kill;
  FaultScope scope = FaultScope::replica;
  Step step = 0;
  /// As planned: the job may have had it killed sooner.
  Duration frozen_for{};
  /// Nothing if the job reported none, as when it waits out a freeze.
  std::optional<Recovery> recovery;
};

/// What `holdfast chaos` found, as far as it got.
struct ChaosReport {
  FaultOptions fault_options;
  std::optional<RunOutcome> calm;
  std::optional<RunOutcome> disturbed;
  std::vector<Fault> faults;
  /// Recoveries that belong to no fault.
  std::vector<Recovery> other_recoveries;
  /// Whether the exports are equal; nothing where that is not promised.
  std::optional<bool> same_bytes;
  /// Why it failed; empty if it passed.
  std::string error;

  /// The calm run's time over the disturbed run's.
  std::optional<double> goodput() const;
};

/// "fault 3, step 812: killed worker 1; paused 31 ms".
std::string describe(const Fault& fault, std::size_t number);
std::string describe_other(const Recovery& recovery);
std::string to_json(const ChaosReport& report);

}  // namespace holdfast
