#include "fault/capacity.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"

namespace holdfast {

std::optional<FullServer> find_full_server(const Membership& membership) {
  for (const auto& [name, replica] : membership.replicas()) {
    const ServerReport& report = replica.serving;
    if (!replica.is_present() || report.table_bytes <= report.table_limit) continue;
    return FullServer{
        .message = fmt::format(
            "{} has reached its memory limit of {} for tables; resume with more servers or more "
            "memory (cluster.ps_memory_gb), or start again with min_count or expire_after_steps",
            describe(replica.identity), in_bytes(report.table_limit)),
        .is_loading = std::ranges::any_of(
            report.shards, [](const ShardReport& shard) { return !shard.progress; })};
  }
  return std::nullopt;
}

std::uint64_t largest_shard_bytes(const Membership& membership) {
  std::uint64_t bytes = 0;
  for (const auto& [name, replica] : membership.replicas()) {
    if (!replica.is_present()) continue;
    for (const ShardReport& shard : replica.serving.shards)
      bytes = std::max(bytes, shard.table_bytes);
  }
  return bytes;
}

Step nearest_standstill(const Overview& overview) {
  Step step = overview.reached;
  for (const ShardReport* shard : overview.shards) {
    if (shard != nullptr && shard->progress) step = std::max(step, shard->progress->step);
  }
  return step;
}

}  // namespace holdfast
