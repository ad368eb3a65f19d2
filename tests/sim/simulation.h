#pragma once

#include <cstdint>
#include <string>

#include "core/base/log.h"
#include "tests/sim/scenario.h"

// The production master, servers, workers and supervisors in one thread, on a simulated clock,
// network and disk. docs/testing.md says how to replay a seed.

namespace holdfast::sim {

/// How often the rarer paths of the exchange between workers were taken.
struct ExchangeCounts {
  /// Pushes of a team's sum.
  std::uint64_t team_sums = 0;
  /// Last gradients that went to a member a step behind.
  std::uint64_t replays = 0;
  /// Reports of a newcomer that has taken the state step by step.
  std::uint64_t catch_ups = 0;
};

/// The jobs of this seed and of all later ones clip their gradients.
inline constexpr int kFirstClippedSeed = 1'000'000;
/// From this seed on they follow a folder instead, and only some clip.
inline constexpr int kFirstFollowedSeed = 2'000'000;
/// From this seed on they all-reduce with an optimizer of the provider's, and some clip or follow.
inline constexpr int kFirstProvidedSeed = 3'000'000;

struct Outcome {
  /// The promise that was broken; empty if none was.
  std::string broken;
  /// A digest of all that was logged and sent, and when.
  std::uint64_t digest = 0;
  std::uint32_t faults = 0;
  /// Masters on more than one host have sent plans.
  bool has_moved_master = false;
  /// How often a worker gave a shard the gradient's norm.
  std::uint64_t norms = 0;
  /// How many answers to a pull ahead were patched.
  std::uint64_t patches = 0;
  /// How many checkpoints had a layer of rows that the master had merged.
  std::uint64_t merged_chains = 0;
  ExchangeCounts exchanges;
};

/// Draws a job, a cluster and faults from `seed`, and runs them. `log` may be empty.
Outcome simulate(std::uint64_t seed, const Log& log = {}, PlantedBug bug = PlantedBug::none);

struct Scenario;
/// For a job that must stay the same when the draws change.
Outcome simulate(Scenario scenario);

}  // namespace holdfast::sim
