#pragma once

#include <sys/types.h>

#include <functional>

#include "core/base/subprocess.h"

namespace holdfast {

/// The descriptors that a supervisor gives a replica. The defaults are where a new program finds
/// them, after standard error.
struct ReplicaFiles {
  int assignment = 3;
  /// A child writes here why it failed, and its supervisor passes that on.
  int exit_message = 4;
  /// Each listener is -1 if the replica has none.
  int tcp_listener = 5;
  int local_listener = 6;
};

/// How a supervisor's children come to call `run_replica`.
struct ReplicaStart {
  /// It is given the role and the index as further arguments.
  Command command;
  /// If it is set, it starts workers and evaluators in the command's place, for a provider that
  /// exists only in memory. It returns a child of this process, in a group of its own, that has
  /// copies of the files and dies with the calling thread. Throws Error.
  std::function<pid_t(const ReplicaFiles&)> fork_worker;
};

}  // namespace holdfast
