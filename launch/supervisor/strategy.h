#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/job/cluster_spec.h"
#include "fault/topology.h"
#include "ps/server.h"
#include "worker/allreduce/allreduce_strategy.h"

namespace holdfast {

/// Sync, async or all-reduce, as one object. It gives each role its part of the strategy, and tells
/// the launch what follows from it. Any thread may use it.
class DistributionStrategy {
 public:
  virtual ~DistributionStrategy() = default;

  virtual std::unique_ptr<Topology> make_topology(const Context& context) const = 0;
  /// `cores` are the server's share of its host's.
  virtual ServerOptions server_options(const ProcessConfig& config, std::size_t cores) const = 0;
  /// `relay` and `gpu` are as for AllReduceStrategy.
  virtual WorkerStrategy::Make worker(const std::optional<Address>& relay,
                                      const std::optional<ExchangeGpu>& gpu) const = 0;

  virtual bool needs_servers() const { return true; }
  /// Workers hold the dense parameters, on their GPUs if they have any, and dial each other from
  /// host to host.
  virtual bool workers_hold_state() const { return false; }
  /// Whether other replicas dial one of this role.
  bool listens(Role role) const {
    return role == Role::worker ? workers_listen() : role != Role::evaluator;
  }
  /// Ends the job's first line: "; 2 workers, 1 server".
  virtual std::string describe(const ClusterSpec& spec) const;

 private:
  virtual bool workers_listen() const = 0;
};

/// The only place that asks a job for its strategy, which has been settled.
std::unique_ptr<DistributionStrategy> make_strategy(const Job& job, bool has_tables);

inline std::unique_ptr<DistributionStrategy> make_strategy(const Recipe& recipe) {
  return make_strategy(recipe.job, !recipe.model.layout.tables.empty());
}

}  // namespace holdfast
