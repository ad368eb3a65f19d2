#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/params/blocks.h"
#include "core/params/row_bounds.h"
#include "core/params/row_run.h"
#include "core/provider/provider.h"
#include "tests/sim/toy_folder.h"

namespace holdfast::sim {

/// One version of all weights.
struct ToyVersion {
  std::vector<float> dense;
  /// By table: all that has not expired, with optimizer state.
  std::vector<RowRun> tables;
  /// How many epochs are whole.
  std::uint64_t epochs = 0;
};

/// A model and its data, with gradients that show any mistake of the protocol.
///
/// In sync mode a gradient depends on every weight, the examples and the noise, and its elements
/// differ so much in size that another order of addition gives other bytes. In async mode each
/// example adds one to the weights that stand for it, on every shard. With tables, a sync gradient
/// also depends on every row that was pulled, and an async example adds one to a row of its own. An
/// evaluation's loss is a hash of the weights, the rows and the examples.
struct Toy {
  Job job;
  ParameterLayout layout;
  RowBounds row_bounds;
  std::size_t piece_floats = Blocks().piece_floats;
  std::uint32_t examples = 0;
  bool has_eval_data = false;
  /// Otherwise lanes run dry at different steps, and some slices are empty.
  bool has_even_lanes = false;
  /// Computing this example in the last epoch kills the worker, or makes the loss infinite.
  std::optional<std::uint32_t> deadly_example;
  std::optional<std::uint32_t> infinite_example;
  /// With `data.follow`: the segments, in their right order. Each has all the examples.
  std::vector<ToyFile> files;

  /// Two tensors, the first of `units` weights, and the tables "own" and "shared" if it has any.
  /// Its job has the defaults.
  static Toy make(bool has_tables, std::uint32_t units = 64);
  /// Makes the job async, and the weights count the examples.
  void make_async();

  ModelDescription describe() const;
  Recipe recipe() const { return {.job = job, .model = describe()}; }
  bool evaluates_periodically() const { return has_eval_data && is_periodic(job.eval); }
};

/// A worker with it crashes on any slice if it `is_faulty`. It can read
/// only the segments that `folder` has, unless that is null. Both must outlive it.
std::unique_ptr<Provider> make_toy_provider(const Toy& toy, bool is_faulty = false,
                                            const ToyFolder* folder = nullptr);

/// By table, with room for their rows: every id that any example has in any epoch.
std::vector<Lookup> all_lookups(const Toy& toy);

/// The id of the row of the table "own" that only this example has.
RowId own_id_of(std::uint32_t example);

}  // namespace holdfast::sim
