#include "fault/topology.h"

#include <fmt/core.h>

#include <utility>

#include "core/params/state_pieces.h"
#include "fault/group.h"
#include "fault/lanes.h"

namespace holdfast {
namespace {

/// Only the lead shard hears of every lane, and the lanes take turns.
class AsyncTopology final : public Topology {
 public:
  const ShardReport& lane_watcher(const Overview& overview) const override {
    return overview.lead();
  }
  Duration lane_time(const Overview& overview) const override {
    return overview.lead().step_time * std::ssize(overview.lead().progress->cursors);
  }
};

/// A group of workers holds the dense parameters, and servers only the tables.
class AllReduceTopology final : public Topology {
 public:
  explicit AllReduceTopology(const Context& context)
      : context_(context),
        rules_{.cluster = context.config.job.cluster,
               .pieces_of_state =
                   pieces_of_state(context.config.blocks, context.config.model.layout).size()} {}

  bool needs_servers() const override { return context_.config.has_tables(); }
  bool workers_hold_state() const override { return true; }

  std::optional<WorkerGroup> first_group(const Membership& membership,
                                         bool more_are_coming) const override {
    // Each worker that came a moment later would be a regrouping, and a copy of all the state.
    if (more_are_coming) return std::nullopt;
    WorkerGroup group = holdfast::first_group(membership, rules_, context_.now());
    return group.members.empty() ? std::nullopt : std::optional(std::move(group));
  }

  bool regroup(const Placement& before, const Membership& membership, EventLog& events,
               Placement& next) override {
    if (const Replica* worker = find_failed(before, membership, &GroupReport::relay_has_failed);
        worker != nullptr && std::exchange(rules_.may_use_mpi, false)) {
      events.warn(fmt::format("MPI has failed for {}; the job goes on over its own transport",
                              describe(worker->identity)));
    }
    std::optional<WorkerGroup> group =
        holdfast::regroup(before, membership, rules_, context_.now());
    if (!group) return false;
    if (!is_same_view(*group, before.group) ||
        find_failed(before, membership, &GroupReport::has_failed) != nullptr) {
      next.view = successor(before.view);
    }
    next.group = std::move(*group);
    return true;
  }

  std::vector<Incarnation> assign_lanes(const Placement& placement,
                                        std::span<const Incarnation> /*before*/,
                                        std::size_t /*lanes*/,
                                        std::span<const Incarnation> /*workers*/) const override {
    return lanes_of_group(placement.group, context_.config.job.train.slices);
  }

 private:
  const Context& context_;
  GroupRules rules_;
};

}  // namespace

std::vector<Incarnation> Topology::assign_lanes(const Placement& /*placement*/,
                                                std::span<const Incarnation> before,
                                                std::size_t lanes,
                                                std::span<const Incarnation> workers) const {
  return deal_lanes(before, lanes, workers);
}

std::unique_ptr<Topology> make_sync_topology(const Context& /*context*/) {
  return std::make_unique<Topology>();
}

std::unique_ptr<Topology> make_async_topology(const Context& /*context*/) {
  return std::make_unique<AsyncTopology>();
}

std::unique_ptr<Topology> make_allreduce_topology(const Context& context) {
  return std::make_unique<AllReduceTopology>(context);
}

}  // namespace holdfast
