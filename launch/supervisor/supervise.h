#pragma once

#include <span>

#include <optional>
#include "core/storage/model_directory.h"
#include "launch/supervisor/assignment.h"
#include "launch/supervisor/ports.h"
#include "launch/supervisor/replica_start.h"
#include "launch/supervisor/supervisor.h"

namespace holdfast {

struct SupervisorExit {
  End end;
  /// What the caller should write, if the supervisor held the lease.
  std::optional<Lease> lease;
};

/// Runs a Supervisor on real sockets, processes and signals until its part is over. No child is
/// left by then. `worker_ranks` are for an MpiRelay, if there are any.
SupervisorExit supervise(const Assignment& assignment, const ReplicaStart& replica_start,
                         ModelDirectory& directory, LeaseStore& leases, SupervisorOptions options,
                         Ports& ports, std::span<const int> worker_ranks, Console& console);

}  // namespace holdfast
