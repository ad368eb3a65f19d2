#pragma once

#include <optional>

#include "core/storage/store.h"
#include "fault/planner.h"

namespace holdfast {

/// control/contact.json: how a process that no launcher has told finds the job.
struct Contact {
  Address master;
  /// Replicas that join later are numbered after these.
  ReplicaCounts replica_counts;
};

/// Throws Error.
void write_contact(Store& store, const Contact& contact);
/// Nothing if there is none. Throws InputError if it is damaged.
std::optional<Contact> read_contact(const Store& store);

}  // namespace holdfast
