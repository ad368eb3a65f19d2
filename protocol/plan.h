#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/ids.h"

namespace holdfast {

/// Counts the times that the servers have loaded a checkpoint. State never crosses two timelines.
enum class Timeline : std::uint64_t { none = 0 };
/// Counts the changes of any shard's primary. A pull or a push holds in one view only.
enum class View : std::uint64_t { none = 0 };
/// Counts the followers that have been appointed.
enum class Pairing : std::uint64_t { none = 0 };
/// Counts the plans that have been sent.
enum class Revision : std::uint64_t { none = 0 };

template <class Counter>
constexpr Counter successor(Counter counter) {
  return static_cast<Counter>(static_cast<std::uint64_t>(counter) + 1);
}

/// A server process that holds a copy of a shard.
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

/// Where the parameters are. The master records it durably before anyone hears of it.
struct Placement {
  Timeline timeline = Timeline::none;
  /// The checkpoint that the timeline starts from.
  Step origin = 0;
  View view = View::none;
  Pairing last_pairing = Pairing::none;
  /// Empty while there is no timeline.
  std::vector<ShardPlacement> shards;

  bool operator==(const Placement&) const = default;
};

/// All that the master tells a replica about training. Each plan replaces the one before.
struct Plan {
  Revision revision = Revision::none;
  Placement placement;
  /// The worker that holds each lane, or none. If an epoch has more lanes, the list repeats.
  std::vector<Incarnation> lane_owners;
  /// No version after this one is made under this plan.
  std::optional<Step> limit;

  bool allows_update_of(Step version) const { return !limit || version < *limit; }
  Incarnation owner_of(LaneId lane) const {
    return lane_owners.empty() ? Incarnation::none
                               : lane_owners[index_of(lane) % lane_owners.size()];
  }
};

}  // namespace holdfast
