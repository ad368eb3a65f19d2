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

  /// The floats of the flat vector and of the frozen tensors after it.
  std::size_t whole_size() const { return size + frozen_size; }
  std::vector<Parameter> all_tensors() const {
    std::vector<Parameter> all = tensors;
    all.insert(all.end(), frozen.begin(), frozen.end());
    return all;
  }
};

}  // namespace holdfast
