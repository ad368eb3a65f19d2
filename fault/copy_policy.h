#pragma once

#include <cstdint>
#include <vector>

#include "core/protocol/actor.h"
#include "fault/membership.h"
#include "fault/placement.h"
#include "report/event_log.h"

namespace holdfast {

/// The least memory that servers take for one copy of all dense parameters: three versions of the
/// weights and two of the optimizer's state, since checkpoints are written in the background.
std::uint64_t dense_copy_bytes(const Job& job, const ParameterLayout& layout);

/// Decides whether shards have followers, and tells the user. Without `cluster.ps_copies` it goes
/// by the servers that are there now, so a job chooses again when its cluster changes. For the
/// node's thread.
class CopyPolicy {
 public:
  /// The references must outlive the policy. `inherited` is the placement of an earlier master.
  CopyPolicy(Context& context, EventLog& event_log, const Membership& membership,
             const Placement& inherited);

  /// `placement` with the followers that it should have among `servers`. The servers' reports are
  /// of `reported_shards` shards.
  Placement add_followers(Placement placement, std::vector<Candidate> servers,
                          std::size_t reported_shards);
  /// Whether the job is meant to survive a server's loss without going back to a checkpoint.
  bool keeps_two() const;

 private:
  enum class Choice : std::uint8_t { none, two, one_host, no_room, tables };

  void follow_as_set(Placement& placement, std::vector<Candidate> servers,
                     std::size_t reported_shards);
  /// Gives every shard a follower on another host, or changes nothing.
  Choice follow_by_default(Placement& placement, std::vector<Candidate> servers) const;
  void announce(Choice choice);

  Context& context_;
  EventLog& events_;
  const Membership& membership_;
  std::uint64_t dense_bytes_;
  Choice choice_ = Choice::none;
};

}  // namespace holdfast
