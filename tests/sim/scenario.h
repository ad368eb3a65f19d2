#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fault/planner.h"
#include "tests/sim/process.h"
#include "tests/sim/toy.h"

namespace holdfast::sim {

/// What goes wrong in a run, and so what must come of it.
enum class FaultProfile : std::uint8_t {
  /// Anything, at any time. The job finishes, perhaps after being resumed.
  storm,
  /// Only the losses that must cost no work: workers, the master, one copy of several, and a host
  /// whose state has copies elsewhere.
  showers,
  /// Nothing, though a slice takes longer than the timeout. No replica is blamed.
  calm,
  /// One worker crashes on every slice. It is retired, and the job finishes.
  faulty_worker,
  /// One slice kills whoever takes it. The job fails and says so.
  deadly_slice,
  /// One slice's loss is not finite. The job fails, and no checkpoint holds it.
  infinite_loss,
};

/// A safeguard that is taken out, to see the invariants notice.
enum class PlantedBug : std::uint8_t { none, shared_terms, unfenced_master };

/// A job and its cluster, drawn from a seed.
struct Scenario {
  FaultProfile profile = FaultProfile::storm;
  Toy toy;
  /// The replicas of each host. The first is the chief.
  std::vector<std::vector<ReplicaName>> hosts;
  ReplicaCounts replica_counts;
  Duration latency{};
  TaskTimes task_times{};
  /// What every slice takes beyond its task's time.
  Duration slice_time{};
  std::uint32_t faults = 0;
  /// How fast each host's clock runs. Empty if all keep time.
  std::vector<double> clock_rates;
  PlantedBug bug = PlantedBug::none;
};

Scenario draw_scenario(World& world);
/// Gives a toy's job limits that some or all of its gradients exceed.
void draw_clipping(World& world, Job& job);

/// Makes the job follow a folder, with a segment in place of each epoch.
void draw_following(World& world, Scenario& scenario);
/// How long after its start the job has all its data.
Duration time_for_arrivals(const Toy& toy);

std::string describe(const Scenario& scenario);

/// Whether the job all-reduces, and its tasks are short enough to take one more in each step.
bool can_provide_optimizer(const Scenario& scenario);
void draw_provided_optimizer(World& world, Toy& toy);

}  // namespace holdfast::sim
