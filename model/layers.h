#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "base/batch.h"
#include "base/random.h"
#include "compute/device.h"
#include "model/graph.h"

namespace holdfast {

/// A node's result or its gradient, example after example.
using Values = std::span<const float>;

/// What all layers share during one trip through the graph, forth and back.
struct Pass {
  Device& device;
  const Batch& batch;
  /// The flat vector.
  std::span<const float> weights;
  /// Keys dropout. There is none outside training.
  std::optional<RandomKey> noise;
};

/// The arithmetic of one node. A pass calls `forward`, then perhaps `backward`, and after that
/// `input_gradient` for the inputs that lead to a parameter.
class Layer {
 public:
  virtual ~Layer() = default;

  /// The result lies in the layer's own memory or in an input's, and lasts until the next pass.
  virtual Values forward(const Pass& pass, std::span<const Values> inputs) = 0;

  /// Overwrites the layer's own tensors in the flat `gradient`. It may change `output_gradient`,
  /// which `input_gradient` then gets as it was left.
  virtual void backward(const Pass& /*pass*/, std::span<const Values> /*inputs*/,
                        std::span<float> /*output_gradient*/, std::span<float> /*gradient*/) {}

  /// Overwrites `result`. Unless a layer says otherwise, the gradient passes through unchanged.
  virtual void input_gradient(const Pass& pass, std::size_t /*input*/, Values output_gradient,
                              std::span<float> result) {
    pass.device.copy(output_gradient, result);
  }
};

/// The layer for one of the graph's nodes, with memory for batches of up to `capacity` examples.
std::unique_ptr<Layer> make_layer(const Graph& graph, const GraphNode& node, Device& device,
                                  std::size_t capacity);

}  // namespace holdfast
