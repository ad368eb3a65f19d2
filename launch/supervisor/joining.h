#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "core/storage/model_directory.h"
#include "launch/supervisor/contact.h"
#include "report/console.h"

// For a process that finds its job through the model directory. These functions block.

namespace holdfast {

/// Waits until a chief holds the directory and has said where its master is. Returns an End if the
/// job turns out to be over, or after `cluster.wait_seconds`.
std::variant<Contact, End> await_contact(const ModelDirectory& store, const Job& job,
                                         bool accepts_finished, Console& console);

/// The job that runs in the directory, or last ran. If `given`, it must be that job, and the data
/// is read from its paths. Throws InputError.
Job job_to_join(const Store& store, const std::optional<Job>& given);

struct RunningJob {
  /// As `job_to_join` gives it, with the files that the job found at its start.
  Job job;
  bool has_trained = false;
};

/// Nothing unless the directory shows that `own`, with the same settings, is running there.
std::optional<RunningJob> find_running(const std::string& model_dir, const Job& own);

/// For a supervisor, which ends as stopped if it loses its lock. `console` must outlive the lock.
LockOwner supervisor_as_lock_owner(Console& console);

/// A replica's number, reserved for as long as this lives.
struct ReplicaSlot {
  ReplicaName name;
  std::unique_ptr<Lock> lock;
};

/// The lowest number after the launcher's own replicas that nobody has. Throws Error.
ReplicaSlot take_slot(ModelDirectory& store, Role role, ReplicaCounts replica_counts,
                      Console& console);

}  // namespace holdfast
