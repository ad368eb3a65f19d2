#pragma once

#include <map>
#include <span>

#include "core/net/listener.h"
#include "core/storage/model_directory.h"
#include "launch/supervisor/assignment.h"
#include "launch/supervisor/replica_start.h"
#include "launch/supervisor/supervisor.h"

namespace holdfast {

/// Runs a Supervisor on real sockets, processes and signals until its part is over, and returns its
/// exit status and last line. No child is left by then. `worker_ranks` are for an MpiRelay, if
/// there are any.
End supervise(const Assignment& assignment, const ReplicaStart& replica_start,
              ModelDirectory& directory, SupervisorOptions options,
              std::map<ReplicaName, Listener> listeners, std::span<const int> worker_ranks,
              Console& console);

}  // namespace holdfast
