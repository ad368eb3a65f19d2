#include "model/warm_start/pytorch_order.h"

namespace holdfast {
namespace {

template <class... Specs>
bool is_any_of(const GraphNode& node) {
  return (std::holds_alternative<Specs>(node.kind) || ...);
}

/// Whether each value of the node's result comes from the same place of its inputs.
bool keeps_order(const GraphNode& node) {
  const LayerType* type = node.layer_type();
  return type != nullptr && type->keeps_order();
}

bool is_vector(const GraphNode& node) { return node.shape.size() == 1; }
bool is_image(const GraphNode& node) { return node.shape.size() == 3 && !node.sequence; }

VectorOrder channels_first(const Shape& image) {
  const auto channels = static_cast<std::size_t>(image.back());
  VectorOrder order(element_count(image));
  const std::size_t pixels = order.size() / channels;
  for (std::size_t index = 0; index < order.size(); ++index) {
    order[index] = ((index % channels) * pixels) + (index / channels);
  }
  return order;
}

VectorOrder joined(const Graph& graph, const GraphNode& node,
                   const std::vector<VectorOrder>& orders) {
  VectorOrder order;
  bool differs = false;
  for (const std::size_t input : node.inputs) {
    const std::size_t first = order.size();
    for (std::size_t index = 0; index < element_count(graph.nodes[input].shape); ++index) {
      order.push_back(first + place_in(orders[input], index));
    }
    differs = differs || !orders[input].empty();
  }
  return differs ? order : VectorOrder();
}

void pass_forwards(const Graph& graph, std::vector<VectorOrder>& orders) {
  for (std::size_t place = 0; place < orders.size(); ++place) {
    const GraphNode& node = graph.nodes[place];
    if (!is_vector(node)) continue;
    if (is_any_of<ConcatSpec>(node)) orders[place] = joined(graph, node, orders);
    if (!keeps_order(node)) continue;
    for (const std::size_t input : node.inputs) {
      const GraphNode& source = graph.nodes[input];
      if (!orders[place].empty()) break;
      orders[place] = is_image(source) ? channels_first(source.shape) : orders[input];
    }
  }
}

/// A dense layer's units can be in any order, so they take the one that their readers need.
void pass_backwards(const Graph& graph, std::vector<VectorOrder>& orders) {
  const auto ask = [&](std::size_t place, const VectorOrder& order) {
    const GraphNode& node = graph.nodes[place];
    const bool can_follow = is_vector(node) && (keeps_order(node) || is_any_of<DenseSpec>(node));
    if (can_follow && orders[place].empty()) orders[place] = order;
  };
  for (const GraphLoss& loss : graph.losses) {
    if (graph.nodes[loss.judged].shape == graph.nodes[loss.target].shape) {
      ask(loss.judged, orders[loss.target]);
    }
  }
  for (std::size_t place = orders.size(); place-- > 0;) {
    const GraphNode& node = graph.nodes[place];
    if (!keeps_order(node)) continue;
    for (const std::size_t input : node.inputs) {
      ask(input, is_image(node) ? channels_first(node.shape) : orders[place]);
    }
  }
}

}  // namespace

std::vector<VectorOrder> pytorch_orders(const Graph& graph) {
  std::vector<VectorOrder> orders(graph.nodes.size());
  pass_forwards(graph, orders);
  pass_backwards(graph, orders);
  // Again, for the other readers of the nodes that have just been given an order.
  pass_forwards(graph, orders);
  return orders;
}

}  // namespace holdfast
