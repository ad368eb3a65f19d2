#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "fault/checkpointer.h"
#include "fault/copy_policy.h"
#include "fault/group.h"
#include "fault/lane_assignment.h"
#include "fault/placement.h"
#include "fault/rate_limiter.h"
#include "fault/topology.h"

namespace holdfast {

/// How many replicas the launcher starts the job with; 0 if it does not say.
struct ReplicaCounts {
  std::uint32_t workers = 0;
  std::uint32_t servers = 0;
};

/// Decides where the parameters are and who holds the lanes. It derives the plan from who is there
/// now, not from what has just happened, so a failure during a recovery is no special case.
class Planner {
 public:
  using ReplicaFilter = std::function<bool(const Replica&)>;

  Planner(Context& context, EventLog& event_log, RecordWriter& record_writer,
          const Membership& membership, Checkpointer& checkpointer, Topology& topology,
          ReplicaCounts replica_counts);

  /// The plan that all replicas share. It has every team, and no lanes.
  const Plan& plan() const { return plan_; }
  /// The plan to send to `replica`, once there is a revision. It lasts until the next call.
  const Plan& plan_for(Incarnation replica);
  const Topology& topology() const { return topology_; }
  const CopyPolicy& copy_policy() const { return copy_policy_; }
  const LaneAssignment& lane_assignment() const { return lane_assignment_; }
  /// Notes a revision that a replica reports. A new master's plans must follow those that replicas
  /// already have.
  void saw(Revision revision);
  /// Makes the next `advance` send the plan, changed or not.
  void touch() { is_changed_ = true; }
  void set_limit(const Limit& limit) { is_changed_ |= std::exchange(plan_.limit, limit) != limit; }
  void set_segment(const std::optional<Segment>& segment) {
    if (plan_.segment == segment) return;
    plan_.segment = segment;
    is_changed_ = true;
  }
  /// True if there is a new plan to send.
  bool advance(const Overview& overview);

  /// A new placement is on its way to the disk.
  bool is_proposing() const { return proposal_.has_value(); }
  /// The plan is current, every shard has a live primary, and every lane a worker.
  bool is_complete() const;
  /// Every shard still has a copy that could serve it, leaving out the servers that are `going`.
  bool keeps_state_without(const ReplicaFilter& going) const;
  bool keeps_state() const {
    return keeps_state_without([](const Replica&) { return false; });
  }
  /// The member of the group that a step is waiting for, if that is what it waits for.
  const Replica* late_member(const Overview& overview) const;
  /// How many other replicas could do the work of `name`, now or soon.
  std::size_t replacements_for(ReplicaName name) const;
  /// What training lacks, for people, if it lacks anything.
  std::optional<std::string> waiting_for(const Overview& overview) const;

 private:
  void note_backed(const Overview& overview);
  void place_shards(const Overview& overview);
  std::optional<Placement> repair(const Overview& overview);
  /// What is left of the plan's placement; nothing if a part of the state is lost.
  std::optional<Placement> drop_losses();
  /// The job is starting, and workers that are expected have yet to be ready.
  bool is_gathering() const;
  void note_group(const Placement& before);
  bool wants_resharding(const Placement& placement, std::size_t servers);
  void update_lanes(const Overview& overview);
  void reassign_lanes(std::vector<Incarnation> owners);
  void pick_teams();
  Revision next_revision() const { return successor(std::max(plan_.revision, newest_seen_)); }

  /// The servers that may be given shards: quarantined ones only if there is no other.
  std::vector<Candidate> candidates() const;
  /// How many of the launcher's replicas have yet to connect, while that is still to be expected.
  std::size_t unseen(Role role) const;
  bool expects_a_server() const;
  bool is_serving(const Holder& holder) const;

  Context& context_;
  EventLog& events_;
  RecordWriter& record_writer_;
  const Membership& membership_;
  Checkpointer& checkpointer_;
  Topology& topology_;
  ReplicaCounts replica_counts_;
  /// A restarted master lets the workers call before it assigns their lanes.
  Instant silent_until_;

  Plan plan_;
  LaneAssignment lane_assignment_;
  /// The last answer of `plan_for`. Its placement is copied once for each revision.
  Plan outgoing_;
  /// Paces the reassignments that only put newcomers to work, since each sends everyone a plan.
  RateLimiter reassignment_limiter_{std::chrono::milliseconds(1), 100};
  Revision newest_seen_ = Revision::none;
  bool is_changed_ = true;
  /// The record's entry for a placement that is not in the plan yet.
  std::optional<RecordWriter::Entry> proposal_;
  /// The checkpoint from which the parameters are to be resharded.
  std::optional<Checkpointer::Demand> before_resharding_;
  bool has_named_spares_ = false;
  CopyPolicy copy_policy_{context_, events_, membership_, plan_.placement};
};

}  // namespace holdfast
