#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/error.h"
#include "model/graph.h"

namespace holdfast {

/// What a layer's `plan` is given: the node's resolved inputs, and the calls that declare its shape
/// and parameters.
class NodeBuilder {
 public:
  /// All three must outlive the builder.
  NodeBuilder(const LayerSpec& layer, GraphNode& node, Graph& graph)
      : layer_(layer), node_(node), graph_(graph) {}

  std::size_t input_count() const { return node_.inputs.size(); }
  /// An input of fixed shape. Throws InputError if it holds ids, boxes or a sequence of any length.
  const GraphNode& input(std::size_t number = 0) const;
  /// Like `input`, for a layer that also takes sequences of any length.
  const GraphNode& input_or_sequence(std::size_t number = 0) const;
  /// An input that is an id feature. Throws InputError for any other.
  const GraphNode& id_input(std::size_t number) const;

  /// The graph so far, which has the nodes before this one.
  const Graph& graph() const { return graph_; }
  const GraphNode& node() const { return node_; }

  /// Call it before adding any tensor. A sequence has the lengths of the first input.
  void set_shape(Shape shape);

  /// Adds the tensor LAYER.`name`. `model.l2` applies to kernels, and not to biases. Throws
  /// InputError if the model grows too large.
  void add_kernel(std::string_view name, Shape shape, Initializer initializer);
  void add_bias(std::string_view name, Shape shape, Initializer initializer = Initializer::zeros);
  /// A moving average. In place of a gradient, `backward` writes the amount by which it should
  /// fall, times `Pass::weight`. It is not clipped, and an update takes the mean over the slices.
  /// `rate` multiplies that.
  void add_statistic(std::string_view name, Shape shape, Initializer initializer,
                     const ScheduleSpec& rate);

  /// The layer looks its inputs up in a new table, or in that of an earlier layer.
  void add_table(std::size_t width, double init_range, const RowPolicy& policy);
  void share_table(std::string_view owner);

  /// Throws InputError: the layer's label, then the complaint.
  template <class... Arguments>
  [[noreturn]] void refuse(fmt::format_string<Arguments...> format,
                           Arguments&&... arguments) const {
    throw InputError(label(node_) + " " +
                     fmt::format(format, std::forward<Arguments>(arguments)...));
  }

 private:
  void add_tensor(std::string_view name, Parameter tensor);
  void use_table(std::size_t table);

  const LayerSpec& layer_;
  GraphNode& node_;
  Graph& graph_;
};

}  // namespace holdfast
