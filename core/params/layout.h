#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/random.h"
#include "core/base/shape.h"
#include "core/job/job.h"

namespace holdfast {

/// Tensors start at multiples of this many floats, so that vector loops need no tails.
inline constexpr std::size_t kTensorAlignment = 16;

struct Parameter {
  /// As in the export: "hidden.kernel".
  std::string name;
  /// Keras's layout.
  Shape shape;
  /// Where it starts in the flat vector.
  std::size_t offset = 0;
  Initializer initializer = Initializer::zeros;
  /// Whether `model.l2` applies.
  bool regularized = false;
  /// It follows the batches instead of a gradient: see NodeBuilder::add_statistic.
  bool is_statistic = false;
  /// Its layer's own, if it has one.
  std::optional<OptimizerSpec> optimizer;
};

/// A table of rows, which grows on the servers.
struct TableLayout {
  /// Of the layer that owns it. The export has "NAME.ids" and "NAME.rows".
  std::string name;
  std::size_t width = 0;
  /// Rows start evenly spread within ± this.
  double init_range = 0;
  RowPolicy policy;
  std::optional<OptimizerSpec> optimizer;
  /// The columns of a batch that hold its ids, each once.
  std::vector<std::size_t> columns;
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
  /// They lie outside the flat vector.
  std::vector<TableLayout> tables;

  /// Of the flat vector with the frozen tensors after it.
  std::size_t whole_size() const { return size + frozen_size; }
  std::vector<Parameter> all_tensors() const {
    std::vector<Parameter> all = tensors;
    all.insert(all.end(), frozen.begin(), frozen.end());
    return all;
  }
};

/// Writes version 0 of the floats from `offset` on, which may be frozen ones. Each depends on the
/// key, its tensor's name and its place in that tensor alone.
void initialize_parameters(const ParameterLayout& layout, RandomKey key, std::size_t offset,
                           std::span<float> weights);

}  // namespace holdfast
