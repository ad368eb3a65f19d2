#pragma once

#include <cstddef>
#include <memory>
#include <numeric>
#include <optional>
#include <span>

#include "compute/device.h"
#include "core/base/random.h"
#include "data/batch.h"
#include "model/graph.h"

namespace holdfast {

/// A node's result or its gradient, example after example.
using Values = std::span<const float>;

/// A lookup's rows and their gradient, where the device can use them.
struct TableValues {
  std::span<const float> rows;
  /// Empty outside training.
  std::span<float> gradient;
};

/// What all layers share during one forward pass and its backward pass.
struct Pass {
  Device& device;
  const Batch& batch;
  /// The flat vector, or for a frozen layer the frozen tensors.
  std::span<const float> weights;
  /// `lookups` and `tables` have an entry for each table.
  std::span<const Lookup> lookups;
  std::span<const TableValues> tables;
  /// Keys dropout. There is none outside training.
  std::optional<RandomKey> noise;
  /// In training: what the batch's sums will be divided by.
  double weight = 0;

  /// The examples, or all steps of the sequences in this column.
  std::size_t units(std::optional<std::size_t> sequence) const {
    if (!sequence) return batch.size;
    const std::span<const std::uint32_t> lengths = lengths_of(*sequence);
    return std::accumulate(lengths.begin(), lengths.end(), std::size_t{0});
  }
  std::span<const std::uint32_t> lengths_of(std::size_t sequence) const {
    return std::span(batch.columns.at(sequence).lengths).first(batch.size);
  }
};

/// The arithmetic of one node. A pass calls `forward`, then perhaps `backward`, and after that
/// `input_gradient` for the inputs that lead to a parameter.
class Layer {
 public:
  virtual ~Layer() = default;

  /// The result lies in the layer's own memory or in an input's, and lasts until the next pass.
  virtual Values forward(const Pass& pass, std::span<const Values> inputs) = 0;

  /// Overwrites the layer's own tensors in the flat `gradient`, and adds to its table's. It may
  /// change `output_gradient`, which `input_gradient` then gets as it was left. For a frozen layer
  /// `gradient` is empty.
  virtual void backward(const Pass& /*pass*/, std::span<const Values> /*inputs*/,
                        std::span<float> /*output_gradient*/, std::span<float> /*gradient*/) {}

  /// Overwrites `result`. Unless a layer says otherwise, the gradient passes through unchanged.
  virtual void input_gradient(const Pass& pass, std::size_t /*input*/, Values output_gradient,
                              std::span<float> result) {
    pass.device.copy(output_gradient, result);
  }

  /// Whether its last input may take over the memory of `output_gradient` as its own gradient, in
  /// place of a call of `input_gradient`.
  virtual bool passes_gradient_through() const { return false; }
};

/// What a layer is built from.
struct LayerContext {
  const Graph& graph;
  const GraphNode& node;
  Device& device;
  /// The most examples in a batch.
  std::size_t capacity;
  /// The most steps that all of a batch's sequences have in one column.
  std::size_t step_capacity;

  const GraphNode& input(std::size_t number) const { return graph.nodes[node.inputs[number]]; }
  std::size_t input_width(std::size_t number) const {
    return static_cast<std::size_t>(input(number).shape.back());
  }
};

/// Memory for a node's result, seen as rows along its last axis. A sequence's steps count as
/// examples.
class ExampleArray {
 public:
  explicit ExampleArray(const LayerContext& context) : ExampleArray(context, context.node.shape) {}
  /// Memory for an intermediate value of another shape. A sequence has the lengths of the first
  /// input.
  ExampleArray(const LayerContext& context, const Shape& shape)
      : sequence_(is_sequence(shape) ? context.input(0).sequence : std::nullopt),
        example_size_(unit_size(shape)),
        width_(static_cast<std::size_t>(shape.back())),
        array_(context.device.allocate(example_size_ *
                                       (sequence_ ? context.step_capacity : context.capacity))) {}

  std::size_t width() const { return width_; }
  std::span<float> values(const Pass& pass) const {
    return array_->values().first(pass.units(sequence_) * example_size_);
  }
  Matrix rows(const Pass& pass) const { return {values(pass), width_}; }
  Matrix examples(const Pass& pass) const { return {values(pass), example_size_}; }

 private:
  std::optional<std::size_t> sequence_;
  std::size_t example_size_;
  std::size_t width_;
  std::unique_ptr<DeviceArray> array_;
};

/// Where a tensor lies in the flat vectors. The default is no tensor.
struct TensorPlace {
  std::size_t offset = 0;
  std::size_t count = 0;

  static TensorPlace of(const LayerContext& context, std::size_t number) {
    const Parameter& tensor = context.graph.tensor(context.node, number);
    const std::size_t start = context.node.frozen ? context.graph.layout.size : 0;
    return {.offset = tensor.offset - start, .count = element_count(tensor.shape)};
  }

  /// The tensor's part of `flat`. It is empty for a frozen layer's gradient.
  template <class Float>
  std::span<Float> in(std::span<Float> flat) const {
    return flat.empty() ? flat : flat.subspan(offset, count);
  }
};

}  // namespace holdfast
