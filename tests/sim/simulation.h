#pragma once

#include <cstdint>
#include <string>

#include "base/log.h"

// The production master, servers, workers and supervisors in one thread, on a simulated clock,
// network and disk. docs/testing.md says how to replay a seed.

namespace holdfast::sim {

struct Outcome {
  /// The promise that was broken; empty if none was.
  std::string broken;
  /// Of everything that was logged and sent, and when.
  std::uint64_t digest = 0;
  std::uint32_t faults = 0;
};

/// Draws a job, a cluster and faults from `seed`, and runs them. `log` may be empty.
Outcome simulate(std::uint64_t seed, const Log& log = {});

}  // namespace holdfast::sim
