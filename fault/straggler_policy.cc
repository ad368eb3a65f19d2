#include "fault/straggler_policy.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/base/text.h"

namespace holdfast {

StragglerPolicy::Changes StragglerPolicy::review(const Overview& overview) {
  Changes changes;
  if (overview.is_whole && !overview.is_finished && !overview.is_at_limit &&
      planner_.is_complete()) {
    check_servers(overview, changes);
    if (changes.quarantined.empty()) check_workers(overview, changes);
  }
  if (changes.quarantined.empty() && !planner_.is_proposing()) check_group(changes);
  release_quarantined(changes);
  return changes;
}

// Also runs during a regrouping, which a newcomer behind a firewall would otherwise block for ever.
void StragglerPolicy::check_group(Changes& changes) {
  const Placement& placement = planner_.plan().placement;
  const WorkerGroup& group = placement.group;
  const auto at_work = [&](const GroupMember& member) -> Replica* {
    Replica& worker =
        membership_.replicas().at({.role = Role::worker, .index = member.holder.index});
    const bool is_at_work = worker.identity.incarnation == member.holder.incarnation &&
                            worker.is_responsive(context_.now()) && !worker.quarantined_at &&
                            worker.work.view == placement.view;
    return is_at_work ? &worker : nullptr;
  };
  for (const GroupMember& member : group.members) {
    Replica* caller = at_work(member);
    const auto rank =
        caller != nullptr ? group.rank_of(caller->work.group.unreachable) : std::nullopt;
    Replica* callee = rank ? at_work(group.members[*rank]) : nullptr;
    if (callee == nullptr) continue;
    const std::string address = to_string(callee->identity.address);
    if (!member.has_state && group.members[*rank].has_state) {
      return quarantine(*caller,
                        fmt::format("could not reach {} at {}", to_string(callee->name()), address),
                        context_.config.timeout(), changes);
    }
    return quarantine(
        *callee,
        fmt::format("could not be reached at {} by {}", address, to_string(caller->name())),
        context_.config.timeout(), changes);
  }
}

void StragglerPolicy::check_servers(const Overview& overview, Changes& changes) {
  const Placement& placement = planner_.plan().placement;
  const auto server_of = [&](const Holder& holder) -> Replica& {
    return membership_.replicas().at({.role = Role::ps, .index = holder.index});
  };
  std::size_t workers = 0;
  std::map<ShardId, std::size_t> unreachable_by;
  for (const auto& [name, worker] : membership_.replicas()) {
    if (!worker.can_train() || !worker.is_responsive(context_.now())) continue;
    ++workers;
    if (worker.work.view == placement.view && worker.work.unreachable) {
      ++unreachable_by[*worker.work.unreachable];
    }
  }
  for (std::size_t index = 0; index < placement.shards.size(); ++index) {
    const ShardPlacement& shard = placement.shards[index];
    Replica& primary = server_of(shard.primary);
    if (!primary.is_responsive(context_.now())) continue;

    const Duration late_for = overview.shards[index]->follower_late_for;
    if (shard.follower && primary.serving.revision == planner_.plan().revision) {
      Replica& follower = server_of(*shard.follower);
      if (follower.is_responsive(context_.now()) &&
          late_for > context_.config.timeout() * (1 + follower.quarantines)) {
        return quarantine(follower,
                          fmt::format("left {} without an answer for {}", to_string(primary.name()),
                                      to_string(late_for)),
                          late_for, changes);
      }
    }

    if (workers > 0 && unreachable_by[shard_at(index)] == workers && !primary.quarantined_at &&
        planner_.replacements_for(primary.name()) > 0) {
      return quarantine(
          primary,
          fmt::format("could not be reached at {} by any worker", to_string(shard.primary.address)),
          context_.config.timeout(), changes);
    }
  }
}

void StragglerPolicy::check_workers(const Overview& overview, Changes& changes) {
  const Instant now = context_.now();
  std::vector<LaneHolder> holders;
  std::size_t able = 0;
  for (auto& [name, worker] : membership_.replicas()) {
    if (!worker.can_train() || worker.quarantined_at) continue;
    ++able;
    const std::size_t lanes =
        planner_.lane_assignment().lanes_of(worker.identity.incarnation).size();
    if (lanes > 0 || planner_.plan().placement.group.rank_of(worker.identity.incarnation)) {
      holders.push_back({.worker = &worker, .lanes = lanes});
    }
  }

  std::optional<Straggler> found =
      Stragglers::find_absent(holders, planner_.topology().lane_time(overview), now);
  if (!found && servers_are_responsive(overview)) found = find_late(overview, holders);
  if (!found) found = stragglers_.find_slow(holders, able, now);
  if (!found) return;
  const bool has_replacement = std::ranges::any_of(membership_.replicas(), [&](const auto& entry) {
    const Replica& other = entry.second;
    return &other != found->worker && other.can_train() && other.is_responsive(now) &&
           !(found->worker->work.unreachable && other.work.unreachable);
  });
  if (has_replacement) quarantine(*found->worker, found->cause, found->held_up, changes);
}

std::optional<Straggler> StragglerPolicy::find_late(const Overview& overview,
                                                    std::span<const LaneHolder> holders) const {
  const ShardReport& shard = planner_.topology().lane_watcher(overview);
  if (!shard.late_lane) return std::nullopt;
  const Replica* member = planner_.late_member(overview);
  const auto late = std::ranges::find(
      holders,
      member != nullptr ? member->identity.incarnation
                        : planner_.lane_assignment().owner_of(*shard.late_lane),
      [](const LaneHolder& holder) { return holder.worker->identity.incarnation; });
  if (late == holders.end()) return std::nullopt;
  return Stragglers::check_late(*late, shard.late_for, planner_.topology().lane_time(overview),
                                holders);
}

// A worker that waits for a server looks just as late as one that is slow.
bool StragglerPolicy::servers_are_responsive(const Overview& overview) const {
  const Plan& plan = planner_.plan();
  for (std::size_t index = 0; index < plan.placement.shards.size(); ++index) {
    const Replica& server = *membership_.find(plan.placement.shards[index].primary);
    if (!server.is_responsive(context_.now()) || server.serving.revision != plan.revision ||
        overview.shards[index]->follower_late_for > 2 * kHeartbeat ||
        overview.shards[index]->waits_for_disk) {
      return false;
    }
  }
  return true;
}

void StragglerPolicy::release_quarantined(Changes& changes) {
  const Instant now = context_.now();
  const auto release = [&](Replica& replica) {
    replica.quarantined_at.reset();
    changes.returned.push_back(replica.identity);
  };
  bool has_worker = false;
  Replica* next_up = nullptr;
  for (auto& [name, replica] : membership_.replicas()) {
    if (replica.quarantined_at && may_leave_quarantine(replica, now)) release(replica);
    if (!replica.can_train()) continue;
    has_worker |= !replica.quarantined_at;
    if (replica.quarantined_at && replica.is_responsive(now) &&
        (next_up == nullptr || replica.quarantined_at < next_up->quarantined_at)) {
      next_up = &replica;
    }
  }
  if (!has_worker && next_up != nullptr) release(*next_up);
}

void StragglerPolicy::quarantine(Replica& replica, std::string cause, Duration held_up,
                                 Changes& changes) const {
  replica.quarantined_at = context_.now();
  ++replica.quarantines;
  changes.quarantined.push_back(loss_of(replica, std::move(cause), context_.now() - held_up));
}

}  // namespace holdfast
