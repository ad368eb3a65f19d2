#pragma once

#include <map>
#include <vector>

#include "core/base/memory_file.h"
#include "core/base/subprocess.h"
#include "core/net/listener.h"
#include "launch/supervisor/assignment.h"
#include "launch/supervisor/processes.h"

namespace holdfast {

// What a child finds open after standard error.
inline constexpr int kAssignmentDescriptor = 3;
/// A child writes here why it failed, and its supervisor passes that on.
inline constexpr int kExitMessageDescriptor = 4;
inline constexpr int kTcpListenerDescriptor = 5;
inline constexpr int kLocalListenerDescriptor = 6;

/// Runs each replica as a process. The children die with the thread that owns this, or with the
/// object.
class ChildProcesses final : public Processes {
 public:
  /// `own` is the supervisor's assignment. The listeners are those of its replicas. `command` leads
  /// to `run_replica`, and is given the role and the index as further arguments.
  ChildProcesses(Assignment own, Command command, std::map<ReplicaName, Listener> listeners)
      : own_(std::move(own)), command_(std::move(command)), listeners_(std::move(listeners)) {}

  Incarnation start(ReplicaName name, const Address& master) override;
  void kill(Incarnation child) override;

  /// Stops the children and this process, as Ctrl-Z asks, and returns when all have been continued.
  void suspend();

  /// The children that have ended since the last call.
  std::vector<Exit> reap();

 private:
  struct Child {
    explicit Child(Command command);

    MemoryFile exit_message;
    Subprocess process;
  };

  Assignment own_;
  Command command_;
  std::map<ReplicaName, Listener> listeners_;
  std::map<Incarnation, Child> children_;
};

}  // namespace holdfast
