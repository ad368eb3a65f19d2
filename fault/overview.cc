#include "fault/overview.h"

#include <algorithm>

namespace holdfast {

Overview::Overview(const Plan& plan, const Membership& membership, const TrainSpec& train,
                   const Limit& early_end)
    : timeline(plan.placement.timeline), reached(plan.placement.origin) {
  const Placement& placement = plan.placement;
  for (const auto& [name, replica] : membership.replicas()) {
    if (replica.work.view == placement.view) reached = std::max(reached, replica.work.version);
  }
  const auto add_shard = [&](const Replica* primary) {
    const ShardId id = shard_at(shards.size());
    shards.push_back(nullptr);
    if (primary == nullptr || primary->serving.view != placement.view) return;
    const auto report = std::ranges::find(primary->serving.shards, id, &ShardReport::shard);
    if (report != primary->serving.shards.end()) shards.back() = &*report;
  };
  for (const ShardPlacement& shard : placement.shards) add_shard(membership.find(shard.primary));
  if (!placement.group.members.empty()) {
    add_shard(membership.find(placement.group.members.front().holder.incarnation));
  }
  is_whole = !shards.empty() && std::ranges::all_of(shards, [](const ShardReport* shard) {
    return shard != nullptr && shard->progress;
  });
  if (!is_whole) return;

  last = std::ranges::min(shards, {}, [](const ShardReport* shard) {
    return std::pair(shard->progress->step, shard->late_lane ? -shard->late_for : Duration{});
  });
  reached = std::max(reached, step());
  has_one_version = std::ranges::all_of(
      shards, [&](const ShardReport* shard) { return shard->progress->step == step(); });
  is_finished = holdfast::is_finished(step(), last->progress->epoch, train) ||
                (has_one_version && early_end.is_reached(step(), last->progress->epoch));
  is_at_limit = plan.limit.is_reached(step(), last->progress->epoch);
  trained_under = std::ranges::min(shards, {}, &ShardReport::trained_under)->trained_under;
}

}  // namespace holdfast
