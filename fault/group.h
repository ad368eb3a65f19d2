#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "core/job/job.h"
#include "core/params/blocks.h"
#include "fault/membership.h"

// Who should be in the group of an all-reduce job, as functions of who is in the job now.

namespace holdfast {

/// What a job lets its groups do.
struct GroupRules {
  ClusterOptions cluster;
  /// A newcomer takes the state at once if it is one piece, and otherwise a piece at each step.
  std::size_t pieces_of_state = 1;
  /// False once MPI has failed.
  bool may_use_mpi = true;
};

/// The group that starts a timeline. It has no members if no worker is ready.
WorkerGroup first_group(const Membership& membership, const GroupRules& rules, Instant now);

/// Drops the members that are lost, quarantined or unable to read, and takes in the workers that
/// are ready. A member whose state the others have yet to take stays as long as it lives. Nothing
/// if no member with the state is left.
std::optional<WorkerGroup> regroup(const Placement& before, const Membership& membership,
                                   const GroupRules& rules, Instant now);

/// Whether rounds that began in one group can go on in the other.
bool is_same_view(const WorkerGroup& one, const WorkerGroup& other);

/// Who holds each lane. It depends on the group alone, since lanes must not move within a view.
std::vector<Incarnation> lanes_of_group(const WorkerGroup& group, std::size_t lanes);

/// The member that the others wait for, if they wait. Null if none is present.
const Replica* slowest_member(const Placement& placement, const Membership& membership);

/// A member that reports this `failure` in this view, or null.
const Replica* find_failed(const Placement& placement, const Membership& membership,
                           bool GroupReport::* failure);

}  // namespace holdfast
