#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/saved_weights.h"
#include "worker/slice_runner.h"

namespace holdfast::sim {

/// One version of all weights.
struct ToyVersion {
  std::vector<float> dense;
  /// By table: all that has not expired, with optimizer state.
  std::vector<RowRun> tables;
  /// How many are whole.
  std::uint64_t epochs = 0;
};

/// Stands in for the data and the layers, with gradients that show any mistake of the protocol.
///
/// In sync mode a gradient depends on every weight, the examples and the noise, and its elements
/// differ so much in size that another order of addition gives other bytes. In async mode each
/// example adds one to the weights that stand for it, on every shard. With tables, a sync gradient
/// also depends on every row that was pulled, and an async example adds one to a row of its own.
struct Toy {
  Job job;
  ParameterLayout layout;
  RowBounds row_bounds;
  std::size_t piece_floats = Blocks().piece_floats;
  std::uint32_t examples = 0;
  /// Otherwise they run dry at different steps, and some slices are empty.
  bool has_even_lanes = false;
  /// Computing this example in the last epoch kills the worker, or makes the loss infinite.
  std::optional<std::uint32_t> deadly_example;
  std::optional<std::uint32_t> infinite_example;

  /// For a worker that crashes on any slice if it `is_faulty`. The toy must outlive it.
  Workload workload(bool is_faulty) const;
  /// Every version of a sync job's weights, from one plain loop with no replica in it.
  std::vector<ToyVersion> calm_versions() const;
  SavedWeights as_saved(const ToyVersion& version) const;
  /// What is wrong with an async job's weights after `progress`; empty if nothing.
  std::string miscount(std::span<const float> weights, const Progress& progress) const;
  /// The same for the rows, which must agree with the weights.
  std::string miscount_rows(SavedWeights& weights) const;
  /// Has every id that any example has in any epoch.
  Batch all_ids() const;
};

}  // namespace holdfast::sim
