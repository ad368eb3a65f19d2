#pragma once

#include <cstddef>
#include <vector>

#include "model/graph.h"

// PyTorch puts an image's channels first, so its flattened images hold the same values as ours in
// another order. So do the vectors that are computed from them, or that are to become images.

namespace holdfast {

/// For each value of a vector, its place in PyTorch. Empty if that is its place here.
using VectorOrder = std::vector<std::size_t>;

inline std::size_t place_in(const VectorOrder& order, std::size_t index) {
  return order.empty() ? index : order[index];
}

/// The order of each node's result.
std::vector<VectorOrder> pytorch_orders(const Graph& graph);

}  // namespace holdfast
