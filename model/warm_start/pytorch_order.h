#pragma once

#include <cstddef>
#include <vector>

#include "checkpoint/saved_weights.h"
#include "model/graph.h"

// PyTorch puts an image's channels first, so its flattened images hold the same values as ours in
// another order. So do the vectors that are computed from them, or that are to become images.

namespace holdfast {

/// The order of each node's result.
std::vector<VectorOrder> pytorch_orders(const Graph& graph);

}  // namespace holdfast
