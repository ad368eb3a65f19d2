#include "fault/copy_policy.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/params/optimizer.h"
#include "fault/capacity.h"

namespace holdfast {
namespace {

bool all_have_followers(const Placement& placement) {
  return std::ranges::all_of(
      placement.shards, [](const ShardPlacement& shard) { return shard.follower.has_value(); });
}

void measure_room(std::vector<Candidate>& servers, const Membership& membership,
                  std::uint64_t shard_bytes) {
  if (shard_bytes == 0) return;
  for (Candidate& server : servers) {
    server.room = membership.find(server.holder)->serving.table_limit / shard_bytes;
  }
}

}  // namespace

std::uint64_t dense_copy_bytes(const Job& job, const ParameterLayout& layout) {
  return layout.size * (3 + (2 * Optimizer(job, layout).slot_count())) * sizeof(float);
}

CopyPolicy::CopyPolicy(Context& context, EventLog& event_log, const Membership& membership,
                       const Placement& inherited)
    : context_(context),
      events_(event_log),
      membership_(membership),
      dense_bytes_(dense_copy_bytes(context.config.job, context.config.model.layout)) {
  if (!inherited.shards.empty() && all_have_followers(inherited)) choice_ = Choice::two;
}

bool CopyPolicy::keeps_two() const {
  const std::uint32_t copies = context_.config.job.cluster.ps_copies;
  return copies == 2 || (copies == 0 && choice_ == Choice::two);
}

Placement CopyPolicy::add_followers(Placement placement, std::vector<Candidate> servers,
                                    std::size_t reported_shards) {
  const std::uint32_t copies = context_.config.job.cluster.ps_copies;
  if (copies == 1 || placement.shards.empty()) return placement;
  std::erase_if(servers, [&](const Candidate& server) {
    return membership_.find(server.holder)->quarantined_at.has_value();
  });
  if (copies == 2) {
    follow_as_set(placement, std::move(servers), reported_shards);
  } else {
    announce(follow_by_default(placement, std::move(servers)));
  }
  return placement;
}

void CopyPolicy::follow_as_set(Placement& placement, std::vector<Candidate> servers,
                               std::size_t reported_shards) {
  // Shards are equal, so any one tells the size of all tables.
  measure_room(servers, membership_,
               largest_shard_bytes(membership_) * reported_shards / placement.shards.size());
  appoint_followers(placement, servers);
  const Choice choice =
      servers.size() > 1 && !all_have_followers(placement) ? Choice::no_room : Choice::two;
  if (std::exchange(choice_, choice) != choice && choice == Choice::no_room) {
    events_.warn("the servers have no memory for a second copy of every shard; some have only one");
  }
}

CopyPolicy::Choice CopyPolicy::follow_by_default(Placement& placement,
                                                 std::vector<Candidate> servers) const {
  if (all_have_followers(placement)) return Choice::two;
  // A server's memory is known once it has reported on a plan.
  const auto is_unknown = [&](const Candidate& server) {
    return membership_.find(server.holder)->serving.revision == Revision::none;
  };
  const auto is_moving = [&](const ShardPlacement& shard) {
    return !shard.follower && std::ranges::count(servers, shard.primary, &Candidate::holder) == 0;
  };
  if (std::ranges::any_of(servers, is_unknown) || std::ranges::any_of(placement.shards, is_moving))
    return choice_;

  if (std::ranges::count(servers, servers.front().host, &Candidate::host) == std::ssize(servers))
    return Choice::one_host;
  // Tables grow, and a second copy would halve the size that they can reach.
  if (context_.config.has_tables()) return Choice::tables;

  measure_room(servers, membership_, dense_bytes_ / placement.shards.size());
  Placement followed = placement;
  appoint_followers(followed, servers, FollowerHost::other);
  if (!all_have_followers(followed)) return Choice::no_room;
  placement = std::move(followed);
  return Choice::two;
}

void CopyPolicy::announce(Choice choice) {
  const Choice before = std::exchange(choice_, choice);
  if (choice == before) return;
  switch (choice) {
    case Choice::none:
      break;
    case Choice::two:
      return events_.say(
          "keeping two copies of the parameters, on different hosts (cluster.ps_copies)");
    case Choice::one_host: {
      constexpr std::string_view kLine =
          "keeping one copy of the parameters, since the servers are on one host "
          "(cluster.ps_copies)";
      // For a job that never had more, this is no news.
      return before == Choice::two ? events_.say(kLine) : context_.log(kLine);
    }
    case Choice::no_room:
      return events_.warn(fmt::format(
          "the servers have no memory for a second copy of the parameters ({}) on other hosts, so "
          "losing one goes back to a checkpoint; add servers or memory (cluster.ps_memory_gb)",
          in_bytes(dense_bytes_)));
    case Choice::tables:
      return events_.say(
          "keeping one copy of the parameters, since tables grow; with cluster.ps_copies = 2 a "
          "lost host would cost no step");
  }
}

}  // namespace holdfast
