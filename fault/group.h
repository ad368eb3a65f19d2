#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "fault/membership.h"

// Who should be in the group of an all-reduce job, as functions of who is in the job now.

namespace holdfast {

/// The group that starts a timeline. It has no members if no worker is ready.
WorkerGroup found_group(const Membership& membership, Instant now);

/// Drops the members that are lost, benched or unable to read, and takes in the workers that are
/// ready. One whose state the others have yet to take stays as long as it lives. Nothing if no
/// member with the state is left.
std::optional<WorkerGroup> regroup(const Placement& before, const Membership& membership,
                                   Instant now);

/// Whether the rounds of one can go on in the other.
bool is_same_view(const WorkerGroup& one, const WorkerGroup& other);

/// Who holds each lane. It depends on the group alone, since lanes must not move within a view.
std::vector<Incarnation> lanes_of_group(const WorkerGroup& group, std::size_t lanes);

/// The member that the others wait for, if they wait. Null if none is present.
const Replica* slowest_member(const Placement& placement, const Membership& membership);

/// A member whose relay has failed in this view, or null.
const Replica* find_failed_relay(const Placement& placement, const Membership& membership);

}  // namespace holdfast
