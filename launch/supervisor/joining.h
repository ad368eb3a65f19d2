#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "core/storage/held_lease.h"
#include "core/storage/model_directory.h"
#include "launch/supervisor/key_exchange.h"
#include "launch/supervisor/run_info.h"
#include "report/console.h"

// For a process that finds its job through the model directory. These functions block.

namespace holdfast {

/// A run that is under way.
struct Contact {
  /// It names a master.
  Lease lease;
  RunInfo run;
  /// The answer to a request, if one was made.
  std::optional<JobKey> key;
};

/// Waits until a live lease says where the master is, and for the answer to `request` unless that
/// is null. Returns an End if the job turns out to be over, or after `cluster.wait_seconds`.
std::variant<Contact, End> await_contact(const ModelDirectory& store, const Job& job,
                                         bool accepts_finished, Console& console,
                                         KeyRequest* request = nullptr);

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

/// A replica's number, reserved for as long as this lives.
struct ReplicaSlot {
  ReplicaName name;
  std::unique_ptr<HeldLease> reservation;
};

/// The lowest number after the launcher's own replicas that nobody has. One whose holder has
/// died on another machine stays taken. `store` must outlive the result. Throws Error.
ReplicaSlot take_slot(LeaseStore& store, Role role, ReplicaCounts replica_counts);

}  // namespace holdfast
