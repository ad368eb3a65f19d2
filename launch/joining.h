#pragma once

#include <filesystem>
#include <optional>
#include <variant>

#include "launch/contact.h"
#include "report/console.h"
#include "storage/directory_lock.h"

// For a process that finds its job through the model directory. These functions block.

namespace holdfast {

/// Waits until a chief holds `model_dir` and has said where its master is. Returns an End if the
/// job turns out to be over, or after `cluster.wait_seconds`.
std::variant<Contact, End> await_contact(const std::filesystem::path& model_dir, const Job& job,
                                         bool accepts_finished, Console& console);

/// The job that runs in the directory, or last ran. If `given`, it must be that job, and the data
/// is read from its paths. Throws InputError.
Job job_to_join(const Store& store, const std::optional<Job>& given);

/// A replica's number, held for as long as this lives.
struct Seat {
  ReplicaName name;
  DirectoryLock lock;
};

/// The lowest number after the launcher's own replicas that nobody has. Throws Error.
Seat take_seat(const std::filesystem::path& model_dir, Role role, Headcount headcount);

}  // namespace holdfast
