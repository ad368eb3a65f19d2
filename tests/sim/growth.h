#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/base/clock.h"
#include "core/job/job.h"
#include "tests/sim/cost_meter.h"

// What a cluster of a given size costs: one job, with a slice for each worker and a host for each
// replica, taken through the same phases at any size.

namespace holdfast::sim {

struct ClusterSize {
  std::uint32_t workers = 0;
  std::uint32_t servers = 0;
  Mode mode = Mode::sync;
};

struct Phase {
  /// "start", "calm", "worker lost", "server lost" or "end". The start and each loss last until
  /// every worker pushes again and every shard has its two copies.
  std::string_view name;
  /// In async mode, a step is an update from each worker.
  double steps = 0;
  /// On the simulated clock.
  Duration length{};
  Costs costs{};

  const Cost& of(Role role) const { return costs.at(static_cast<std::size_t>(role)); }
};

/// Throws InputError for a size that a job cannot have, and Broken if a promise is. It may take
/// minutes and gigabytes, since there is a link from every worker to every server.
std::vector<Phase> measure_growth(ClusterSize size, CostMeter::Gauge gauge);

}  // namespace holdfast::sim
