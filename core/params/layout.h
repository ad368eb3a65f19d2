#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/random.h"
#include "core/base/shape.h"
#include "core/job/job.h"
#include "core/params/torch_groups.h"

namespace holdfast {

/// Tensors start at multiples of this many floats, so that vector loops need no tails.
inline constexpr std::size_t kTensorAlignment = 16;

struct Parameter {
  /// As in the export: "hidden.kernel".
  std::string name;

  Shape shape;
  /// Where it starts in the flat vector.
  std::size_t offset = 0;
  Initializer initializer = Initializer::zeros;
  /// Whether `model.l2` applies.
  bool regularized = false;
  /// A running statistic, such as batch normalization's mean, and not trained by a gradient.
  bool is_statistic = false;
  /// Nothing if the tensor uses the job's `[optimizer]`.
  std::optional<OptimizerSpec> optimizer;
  /// The index in `ParameterLayout::torch_groups` of the group that updates the tensor, if one
  /// does.
  std::optional<std::uint32_t> torch_group;
  /// The safetensors dtype in the export. The flat vector holds floats: its tensors are "F32", or
  /// statistics of "I64", which are counts. A frozen tensor of any dtype keeps its own bytes.
  std::string dtype = "F32";
  /// Further names under which the export holds the same values, as for tied weights.
  std::vector<std::string> aliases;
};

/// A table of rows, which grows on the servers.
struct TableLayout {
  /// The name of the layer that owns the table. The export has "NAME.ids" and "NAME.rows".
  std::string name;
  std::size_t width = 0;
  /// Rows start evenly spread within ± this.
  double init_range = 0;
  RowPolicy policy;
  std::optional<OptimizerSpec> optimizer;
  /// Where the provider's batches hold its ids. The core neither reads nor stores this.
  std::vector<std::size_t> columns;
  /// The model's ids are any 64-bit integers, and not hashes. Servers and checkpoints have their
  /// `row_id_of`, and an export the ids themselves.
  bool has_plain_ids = false;
  /// `optimizer` means the `torch.optim` class of its name, where there is one.
  bool has_torch_rule = false;
};

/// An optimizer that the provider runs on every all-reduce worker, since servers lack its
/// arithmetic. Its state is one more flat vector, whose floats may hold any bits.
struct ProvidedOptimizer {
  /// For each of the layout's tensors, where its state ends: a multiple of kTensorAlignment.
  std::vector<std::size_t> state_ends;
  /// No tensor's update depends on another tensor, so a newcomer can take them a few at a time.
  bool is_per_tensor = false;

  std::size_t state_floats() const { return state_ends.back(); }
};

/// A model's dense parameters, laid end to end in one flat vector. Weights, gradients and optimizer
/// state all have this layout. The gaps between tensors hold zero weights and gradients.
struct ParameterLayout {
  std::vector<Parameter> tensors;
  /// Floats in the flat vector: a multiple of kTensorAlignment, and never 0.
  std::size_t size = 0;
  /// Tensors that are never trained. Their offsets go on where the flat vector ends, but servers
  /// never see them: whoever computes reads them from the model directory, once.
  std::vector<Parameter> frozen;
  std::size_t frozen_size = 0;
  /// Tables lie outside the flat vector.
  std::vector<TableLayout> tables;
  /// If there are any, the job's `[optimizer]` updates no dense tensor: each is in a group, or is a
  /// statistic that moves by the slices' mean change.
  std::vector<TorchGroup> torch_groups;
  /// If there is one, it updates every tensor but the statistics, and none is in a torch group.
  std::optional<ProvidedOptimizer> provided_optimizer;

  /// The floats of the flat vector and of the frozen tensors after it.
  std::size_t whole_size() const { return size + frozen_size; }
  std::vector<Parameter> all_tensors() const {
    std::vector<Parameter> all = tensors;
    all.insert(all.end(), frozen.begin(), frozen.end());
    return all;
  }
};

}  // namespace holdfast
