#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/shape.h"
#include "core/job/job.h"
#include "core/params/layout.h"

namespace holdfast {

/// A column of the batch, as floats.
struct FeatureInput {
  /// A class is `one_hot`, except as the target of a single unit: then it is `binary`, 0 or 1.
  /// `ids` and `boxes` stay in the batch. Their node has no values, and the shape [fields] or
  /// [classes].
  enum class Encoding : std::uint8_t { numbers, one_hot, binary, ids, boxes, image };

  std::size_t column = 0;
  Encoding encoding = Encoding::numbers;
};

/// One step of the computation. A layer of the job is one node, or two if its activation stands
/// apart; the second has the layer's name too.
struct GraphNode {
  template <class... Specs>
  static std::variant<FeatureInput, SsdLossSpec, Specs...> feature_or(std::variant<Specs...> layer);
  using Kind = decltype(feature_or(LayerKind()));

  std::string name;
  Kind kind;
  /// Indices of earlier nodes.
  std::vector<std::size_t> inputs;
  /// The shape of one example's result. Never empty: a scalar is [1]. It may begin with kAnyLength.
  Shape shape;
  /// If the shape begins with kAnyLength, the batch's column that has the lengths. Steps lie end to
  /// end, unpadded.
  std::optional<std::size_t> sequence;
  /// Whether its tensors are among the layout's frozen ones.
  bool frozen = false;
  /// Indices into the layout's tensors, in the order in which the layer's `plan` added them.
  std::vector<std::size_t> tensors;
  /// The index, among the layout's tables, of the one in which it looks its inputs up.
  std::optional<std::size_t> table;
  /// Whether the result depends on any parameter that is trained.
  bool trainable = false;
  /// Whether the loss depends on the result.
  bool feeds_loss = false;

  /// Null for a feature, and for the node of an ssd loss.
  const LayerType* layer_type() const;
  bool has_parameters() const { return !tensors.empty() || table; }
  bool is_trained() const { return has_parameters() && !frozen; }
};

bool is_feature(const GraphNode& node, FeatureInput::Encoding encoding);
inline bool holds_ids(const GraphNode& node) {
  return is_feature(node, FeatureInput::Encoding::ids);
}
inline bool holds_boxes(const GraphNode& node) {
  return is_feature(node, FeatureInput::Encoding::boxes);
}

/// For messages: `layer "hidden"`, and `layer "hidden" of shape [16]`.
std::string label(const GraphNode& node);
std::string with_shape(const GraphNode& node);

/// The floats of one example, or of one step of a sequence.
std::size_t unit_size(const Shape& shape);
/// Like `unit_size`, as a double, which cannot overflow.
double rough_size(const Shape& shape);

/// `shape` without trailing axes of length 1, by which Keras lets a target and an output differ.
Shape squeezed(Shape shape);

struct GraphLoss {
  LossType type = LossType::mean_squared_error;
  double factor = 1;
  /// The node that it reads: logits for a cross-entropy, and each example's loss if it `has_node`.
  std::size_t judged = 0;
  /// The node that metrics read: probabilities, for a cross-entropy.
  std::size_t prediction = 0;
  std::size_t target = 0;
  double delta = 1;
  /// For each class of the target; none if they all weigh 1.
  std::vector<float> class_weights;

  /// Whether a node of the graph computes it.
  bool has_node() const { return type == LossType::custom || type == LossType::ssd; }
};

/// A job's model with every name resolved and every shape checked. It holds no tensor.
struct Graph {
  std::vector<GraphNode> nodes;
  ParameterLayout layout;
  /// The node with the result of each layer of the job.
  std::vector<std::size_t> layers;

  std::vector<GraphLoss> losses;
  /// The column of the batch that weighs each example's loss.
  std::optional<std::size_t> weight_column;
  LossReduction reduction = LossReduction::sum_over_batch_size;
  /// The least momentum of any moving average, given how stale the job's updates may be.
  double least_momentum = 0;
  /// The examples in a slice, except at the end of an epoch.
  std::size_t slice_size = 0;
  /// The node of each of `model.outputs`.
  std::vector<std::size_t> outputs;

  const GraphLoss& loss() const { return losses.front(); }
  const Parameter& tensor(const GraphNode& node, std::size_t number) const {
    return (node.frozen ? layout.frozen : layout.tensors)[node.tensors[number]];
  }
};

/// What turns the loss's logits into probabilities, if it has logits.
std::optional<Activation> link_of(LossType loss);

/// Throws InputError, naming the layer at fault, if the model cannot be trained.
Graph build_graph(const Job& job);

/// Whether each node is one of `roots` or is read, however indirectly, by one.
std::vector<bool> ancestry(const Graph& graph, const std::vector<std::size_t>& roots);

/// The most examples in one slice of the job.
std::size_t slice_capacity(const TrainSpec& train);

/// The examples that evaluation and prediction take at once: 256, or fewer for a model with large
/// activations. It depends on the model alone, because the size of a matmul changes its rounding.
std::uint32_t inference_batch_size(const Graph& graph);

}  // namespace holdfast
