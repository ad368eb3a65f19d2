#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/address.h"
#include "core/base/ids.h"
#include "core/protocol/held_lanes.h"
#include "core/protocol/team.h"
#include "core/provider/segment.h"
#include "core/storage/term.h"

namespace holdfast {

/// Counts the times that the job has loaded a checkpoint. State never crosses two timelines.
enum class Timeline : std::uint64_t { none = 0 };
/// Counts the changes of any shard's primary, or of the group. A pull or a push is valid in one
/// view.
enum class View : std::uint64_t { none = 0 };
/// Counts the followers that have been appointed.
enum class Pairing : std::uint64_t { none = 0 };
/// Counts the plans that have been sent.
enum class Revision : std::uint64_t { none = 0 };

template <class Counter>
constexpr Counter successor(Counter counter) {
  return static_cast<Counter>(static_cast<std::uint64_t>(counter) + 1);
}

/// A server that holds a copy of a shard, or a worker that holds one of the dense parameters.
struct Holder {
  std::uint32_t index = 0;
  Incarnation incarnation = Incarnation::none;
  Address address;

  bool operator==(const Holder&) const = default;
};

struct ShardPlacement {
  /// Serves the workers, and sends each update on to the follower.
  Holder primary;
  std::optional<Holder> follower;
  Pairing pairing = Pairing::none;

  bool operator==(const ShardPlacement&) const = default;
};

struct GroupMember {
  Holder holder;
  /// The member's copy is valid: it has been in the group since the timeline began, or has taken
  /// the others' state and has not left since. Any other member starts from nothing.
  bool has_state = false;
  /// The member lacks the state, and is given a piece at each step while the others train. It has
  /// no lanes.
  bool is_catching_up = false;

  bool operator==(const GroupMember&) const = default;
};

/// The workers of an all-reduce job that hold the dense parameters, each all of them.
struct WorkerGroup {
  /// By rank. The first is the leader, which reports on the parameters and saves them. Members that
  /// are catching up come last.
  std::vector<GroupMember> members;
  /// The members' rounds go through their supervisors, over MPI, unless shared memory will do.
  bool is_relayed = false;
  /// Every member has its own GPU, and blocks go from GPU to GPU once NCCL has connected.
  bool uses_nccl = false;

  std::optional<std::size_t> rank_of(Incarnation worker) const {
    for (std::size_t rank = 0; rank < members.size(); ++rank) {
      if (members[rank].holder.incarnation == worker) return rank;
    }
    return std::nullopt;
  }
  bool operator==(const WorkerGroup&) const = default;
};

/// Where the parameters are. The master records it durably before anyone hears of it.
struct Placement {
  Timeline timeline = Timeline::none;
  /// The checkpoint that the timeline starts from.
  Step origin = 0;
  View view = View::none;
  Pairing last_pairing = Pairing::none;
  /// The shards on servers. In an all-reduce job they have only tables.
  std::vector<ShardPlacement> shards;
  WorkerGroup group;

  /// There is no timeline.
  bool is_empty() const { return shards.empty() && group.members.empty(); }
  /// To the master and in a checkpoint, the group is one more shard.
  ShardId group_shard() const { return shard_at(shards.size()); }
  bool operator==(const Placement&) const = default;
};

/// Where training pauses: at the first version that reaches either count.
struct Limit {
  std::optional<Step> steps;
  /// Counts completed epochs.
  std::optional<std::uint64_t> epochs;

  /// Whether `version`, which is in `epoch`, has reached the limit.
  bool is_reached(Step version, std::uint64_t epoch) const {
    return (steps && version >= *steps) || (epochs && epoch >= *epochs);
  }
  bool operator==(const Limit&) const = default;
};

/// All that the master tells a replica about training. Each plan replaces the one before.
struct Plan {
  Revision revision = Revision::none;
  Placement placement;
  HeldLanes lanes;
  /// No version beyond the limit is made under this plan.
  Limit limit;
  /// With `data.follow`: the segment of the only epoch that the limit allows, if it allows one.
  std::optional<Segment> segment;
  /// A replica is sent only its own team.
  std::vector<Team> teams;
  /// A replica that knows of a later term refuses the plan.
  Term term = Term::none;
};

}  // namespace holdfast
