#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/protocol/actor.h"
#include "fault/overview.h"
#include "report/event_log.h"

namespace holdfast {

/// What the master must know of the job's strategy: who holds the parameters, and how lanes go with
/// them. It is chosen once. For the node's thread.
class Topology {
 public:
  virtual ~Topology() = default;

  virtual bool needs_servers() const { return true; }
  /// Workers hold parameters, so losing all of them loses work.
  virtual bool workers_hold_state() const { return false; }

  /// The workers that hold parameters when a timeline starts. Nothing while that must wait.
  /// `more_are_coming` says that waiting a moment would bring more workers.
  virtual std::optional<WorkerGroup> first_group(const Membership& /*membership*/,
                                                 bool /*more_are_coming*/) const {
    return WorkerGroup{};
  }
  /// Updates the group of `next`, and its view, for the workers that have come or gone since
  /// `before`. False if their parameters are lost.
  virtual bool regroup(const Placement& /*before*/, const Membership& /*membership*/,
                       EventLog& /*events*/, Placement& /*next*/) {
    return true;
  }
  /// Who holds each of the epoch's `lanes`, given who held them `before` and the `workers` that
  /// can.
  virtual std::vector<Incarnation> assign_lanes(const Placement& placement,
                                                std::span<const Incarnation> before,
                                                std::size_t lanes,
                                                std::span<const Incarnation> workers) const;

  /// The shard that knows which lane training is waiting for.
  virtual const ShardReport& lane_watcher(const Overview& overview) const { return *overview.last; }
  /// How long one lane usually takes from a push to its next; zero if that is not known yet.
  virtual Duration lane_time(const Overview& overview) const { return overview.lead().step_time; }
};

// `context` must outlive the result.
std::unique_ptr<Topology> make_sync_topology(const Context& context);
std::unique_ptr<Topology> make_async_topology(const Context& context);
std::unique_ptr<Topology> make_allreduce_topology(const Context& context);

}  // namespace holdfast
