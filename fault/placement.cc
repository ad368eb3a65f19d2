#include "fault/placement.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace holdfast {

Placement deal_shards(const Placement& before, Step origin, std::span<const Candidate> servers) {
  Placement placement{.timeline = successor(before.timeline),
                      .origin = origin,
                      .view = successor(before.view),
                      .last_pairing = before.last_pairing};
  for (const Candidate& server : servers) placement.shards.push_back({.primary = server.holder});
  return placement;
}

std::optional<Placement> drop_lost_copies(const Placement& before, const std::set<Pairing>& backed,
                                          const std::function<bool(const Holder&)>& is_alive) {
  if (before.is_empty()) return std::nullopt;
  Placement placement = before;
  for (ShardPlacement& shard : placement.shards) {
    if (shard.follower && !is_alive(*shard.follower)) shard = {.primary = shard.primary};
    if (is_alive(shard.primary)) continue;
    if (!shard.follower || !backed.contains(shard.pairing)) return std::nullopt;
    shard = {.primary = *shard.follower};
    placement.view = successor(before.view);
  }
  return placement;
}

void appoint_followers(Placement& placement, std::span<const Candidate> servers,
                       FollowerHost allowed) {
  std::map<Incarnation, std::size_t> copies;
  for (const ShardPlacement& shard : placement.shards) {
    ++copies[shard.primary.incarnation];
    if (shard.follower) ++copies[shard.follower->incarnation];
  }
  for (ShardPlacement& shard : placement.shards) {
    if (servers.empty()) continue;
    const auto primary = std::ranges::find(servers, shard.primary, &Candidate::holder);
    const auto shares_host = [&](const Candidate& server) {
      return primary != servers.end() && server.host == primary->host;
    };
    const auto follower = shard.follower
                              ? std::ranges::find(servers, *shard.follower, &Candidate::holder)
                              : servers.end();
    if (shard.follower && (follower == servers.end() || !shares_host(*follower))) continue;
    const auto is_unfit = [&](const Candidate& server) {
      return server.holder == shard.primary || copies[server.holder.incarnation] >= server.room ||
             (allowed == FollowerHost::other && shares_host(server));
    };
    // The last term goes round the servers from the primary on, which spreads ties evenly.
    const auto cost = [&](const Candidate& server) {
      return std::tuple(is_unfit(server), shares_host(server), copies[server.holder.incarnation],
                        server.holder.index - shard.primary.index);
    };
    const Candidate& best = *std::ranges::min_element(servers, {}, cost);
    if (is_unfit(best) || (shard.follower && shares_host(best))) continue;
    if (shard.follower) --copies[shard.follower->incarnation];
    shard.follower = best.holder;
    ++copies[best.holder.incarnation];
    shard.pairing = placement.last_pairing = successor(placement.last_pairing);
  }
}

std::size_t copies_on(const Placement& placement, Incarnation server) {
  return std::ranges::count_if(placement.shards, [&](const ShardPlacement& shard) {
    return shard.primary.incarnation == server ||
           (shard.follower && shard.follower->incarnation == server);
  });
}

}  // namespace holdfast
