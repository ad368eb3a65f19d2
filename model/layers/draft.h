#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "model/graph.h"

namespace holdfast {

/// A layer's node on its way into the graph, with its inputs resolved.
class NodeDraft {
 public:
  /// All three must outlive the draft.
  NodeDraft(const LayerSpec& layer, GraphNode& node, Graph& graph)
      : layer_(layer), node_(node), graph_(graph) {}

  std::size_t input_count() const { return node_.inputs.size(); }
  /// Throws InputError if it is an id feature, which has no values.
  const GraphNode& input(std::size_t number = 0) const;
  /// Throws InputError unless it is an id feature.
  const GraphNode& id_input(std::size_t number) const;

  /// Comes before any tensor.
  void set_shape(Shape shape) { node_.shape = std::move(shape); }

  /// The tensor is called LAYER.`name`. Throws InputError if the model grows too large.
  void add_kernel(std::string_view name, Shape shape, Initializer initializer);
  void add_bias(std::string_view name, Shape shape);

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
