#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "checkpoint/saved_table.h"
#include "model/graph.h"
#include "model/onnx/builder.h"
#include "model/onnx/features.h"

namespace holdfast {

/// What a model's tensors are read from.
struct WeightSource {
  /// The flat vector, and the frozen tensors after it.
  std::span<const float> dense;
  /// One for each of the layout's tables.
  std::span<const std::unique_ptr<SavedTable>> tables;
};

/// A Graph within an ONNX graph.
struct TranslatedGraph {
  /// For each wanted node its result, [batch, its shape...], with sequences padded.
  std::vector<Symbol> results;
  /// The features that the wanted nodes read, by column.
  std::map<std::size_t, PreparedFeature> features;
};

/// Adds the `wanted` nodes, which include all that they read. What `weights` refers to must outlive
/// the model. Throws InputError for a custom layer, and Error if a table cannot be read.
TranslatedGraph translate_graph(OnnxBuilder& builder, const Job& job, const Graph& graph,
                                const std::vector<bool>& wanted, WeightSource weights);

}  // namespace holdfast
