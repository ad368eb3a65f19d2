#pragma once

#include <map>
#include <span>

#include "launch/assignment.h"
#include "launch/supervisor.h"
#include "net/listener.h"
#include "storage/model_directory.h"

namespace holdfast {

/// Runs a Supervisor on real sockets, processes and signals until its part is over, and returns its
/// exit status and last line. No child is left by then. `worker_ranks` are for an MpiRelay, if
/// there are any.
End supervise(const Assignment& assignment, ModelDirectory& directory, Duties duties,
              std::map<ReplicaName, Listener> listeners, std::span<const int> worker_ranks,
              Console& console);

}  // namespace holdfast
