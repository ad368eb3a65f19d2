#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <set>
#include <span>

#include "core/protocol/plan.h"

// Recovery plans for parameters, as pure functions from one placement to the next.

namespace holdfast {

/// A server that may be given shards.
struct Candidate {
  Holder holder;
  std::string host;
  /// How many copies of shards the server's memory can hold.
  std::size_t room = std::numeric_limits<std::size_t>::max();
};

/// Starts a timeline from checkpoint `origin`, with one shard on each of `servers`.
Placement deal_shards(const Placement& before, Step origin, std::span<const Candidate> servers);

/// Drops the copies whose servers are not alive, and promotes followers whose pairings are
/// `backed`. Nothing if that leaves a shard with no copy.
std::optional<Placement> drop_lost_copies(const Placement& before, const std::set<Pairing>& backed,
                                          const std::function<bool(const Holder&)>& is_alive);

/// Whether a follower may share its primary's host if it has no other.
enum class FollowerHost : std::uint8_t { any, other };

/// Gives each shard that lacks one a follower: on another host than its primary where there is one,
/// and on the server with the fewest copies. A shard gets none if no other server has room. A
/// follower on its primary's host is replaced as soon as another host has room.
void appoint_followers(Placement& placement, std::span<const Candidate> servers,
                       FollowerHost allowed = FollowerHost::any);

/// How many shards a server is the primary or the follower of.
std::size_t copies_on(const Placement& placement, Incarnation server);

}  // namespace holdfast
