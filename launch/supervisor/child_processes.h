#pragma once

#include <map>
#include <vector>

#include "core/base/memory_file.h"
#include "core/base/subprocess.h"
#include "launch/supervisor/assignment.h"
#include "launch/supervisor/host_memory.h"
#include "launch/supervisor/ports.h"
#include "launch/supervisor/processes.h"
#include "launch/supervisor/replica_start.h"
#include "report/console.h"

namespace holdfast {

/// Runs each replica as a process. The children die with the thread that owns this, or with the
/// object.
class ChildProcesses final : public Processes {
 public:
  /// `own` is the supervisor's assignment. `ports` and `console` must outlive the object.
  ChildProcesses(Assignment own, ReplicaStart how, Ports& ports, Console& console)
      : own_(std::move(own)), how_(std::move(how)), ports_(ports), console_(console) {}

  Incarnation start(ReplicaName name, const Address& master, Term term) override;
  Address listen_for_master() override { return ports_.open_master(); }
  void kill(Incarnation child) override;

  /// Stops the children and this process, as Ctrl-Z asks, and returns when all have been continued.
  void suspend();

  /// The children that have ended since the last call.
  std::vector<Exit> reap();

 private:
  struct Child {
    Child(const ReplicaStart& how, ReplicaName name, ReplicaFiles files);

    MemoryFile exit_message;
    Subprocess process;
  };

  void assign_page(Assignment& assignment);
  /// Why a child with this status from `waitpid` has died; nothing if it has finished.
  std::optional<std::string> cause_of(const Child& child, int status);

  Assignment own_;
  ReplicaStart how_;
  Ports& ports_;
  Console& console_;
  std::map<Incarnation, Child> children_;
  /// The cgroup's kills for lack of memory that are from before, or have been put down to a child.
  std::uint64_t known_oom_kills_ = oom_kills_here();
};

}  // namespace holdfast
