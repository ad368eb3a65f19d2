#include "model/layers/custom_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compute/cpu/cpu_device.h"
#include "core/params/initializers.h"
#include "model/layers/custom.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

constexpr std::size_t kExamples = 3;
/// The most values that are probed in each input and each tensor.
constexpr std::size_t kMostProbes = 100;
constexpr RandomKey kKey(1);

/// A graph of the node alone, unfrozen. All its inputs want a gradient, except a loss's target.
Graph isolate(const Graph& whole, const GraphNode& original) {
  const auto& spec = std::get<CustomSpec>(original.kind);
  Graph graph;
  GraphNode node{.name = original.name, .kind = spec};
  for (const std::size_t input : original.inputs) {
    node.inputs.push_back(graph.nodes.size());
    graph.nodes.push_back(whole.nodes[input]);
    graph.nodes.back().trainable = !spec.is_loss || node.inputs.size() == 1;
  }
  const LayerSpec layer;
  NodeBuilder builder(layer, node, graph);
  plan(spec, builder);
  graph.nodes.push_back(std::move(node));
  return graph;
}

bool is_one_hot(const GraphNode& node) {
  const auto* feature = std::get_if<FeatureInput>(&node.kind);
  return feature != nullptr && feature->encoding == FeatureInput::Encoding::one_hot;
}

/// Differentiates a random weighted sum of a node's result, by its backward pass and by finite
/// differences.
class Trial {
 public:
  Trial(const Graph& whole, const GraphNode& original)
      : graph_(isolate(whole, original)),
        device_(make_cpu_device(1)),
        layer_(make_layer(std::get<CustomSpec>(original.kind), context())),
        inputs_(original.inputs.size()),
        weights_(graph_.layout.size),
        direction_(draw(kExamples * unit_size(original.shape), -1, 1)) {
    batch_.size = kExamples;
    initialize_parameters(graph_.layout, kKey, 0, weights_);
    // Zeros and ones would hide terms of the gradient.
    std::ranges::transform(weights_, draw(weights_.size(), -0.1, 0.1), weights_.begin(),
                           std::plus());
  }

  std::string find_fault() {
    draw_inputs(-1, 1);
    // The layer may take a logarithm, so try positive inputs.
    if (!std::isfinite(objective())) draw_inputs(0.1, 0.9);
    const double first = objective();
    if (!std::isfinite(first)) return "its result is not finite, even for inputs in [0.1, 0.9]";
    const std::vector<std::vector<float>> claimed = gradients();
    if (objective() != first || gradients() != claimed) {
      return "it gives other values when a pass is repeated, or gradients that are not numbers";
    }
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!graph_.nodes[i].trainable) continue;
      std::string fault = compare(label(graph_.nodes[i]), inputs_[i], claimed[i]);
      if (!fault.empty()) return fault;
    }
    for (std::size_t i = 0; i < graph_.layout.tensors.size(); ++i) {
      const TensorPlace place = TensorPlace::of(context(), i);
      std::string fault = compare(graph_.layout.tensors[i].name, place.in(std::span(weights_)),
                                  place.in(std::span(claimed.back())));
      if (!fault.empty()) return fault;
    }
    return {};
  }

 private:
  LayerContext context() const {
    return {.graph = graph_,
            .node = graph_.nodes.back(),
            .device = *device_,
            .capacity = kExamples,
            .step_capacity = 0};
  }
  Pass pass() const {
    return {.device = *device_, .batch = batch_, .weights = weights_, .noise = kKey};
  }
  std::vector<Values> inputs() const { return {inputs_.begin(), inputs_.end()}; }

  std::vector<float> draw(std::size_t count, double least, double most) {
    std::vector<float> values(count);
    for (float& value : values)
      value = static_cast<float>(std::lerp(least, most, random_.uniform()));
    return values;
  }

  void draw_inputs(double least, double most) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const std::size_t size = unit_size(graph_.nodes[i].shape);
      inputs_[i] = draw(kExamples * size, least, most);
      if (!is_one_hot(graph_.nodes[i])) continue;
      std::ranges::fill(inputs_[i], 0.0F);
      for (std::size_t row = 0; row < kExamples; ++row) {
        inputs_[i][(row * size) + random_.below(size)] = 1;
      }
      graph_.nodes[i].trainable = false;
    }
  }

  double objective() {
    const Values result = layer_->forward(pass(), inputs());
    return std::inner_product(result.begin(), result.end(), direction_.begin(), 0.0, std::plus(),
                              std::multiplies<double>());
  }

  /// After `objective`: its gradient by each input, and then by the flat vector.
  std::vector<std::vector<float>> gradients() {
    std::vector<std::vector<float>> all(inputs_.size() + 1);
    all.back().resize(weights_.size());
    layer_->backward(pass(), inputs(), direction_, all.back());
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!graph_.nodes[i].trainable) continue;
      all[i].resize(inputs_[i].size());
      layer_->input_gradient(pass(), i, direction_, all[i]);
    }
    return all;
  }

  double difference(float& value, float step) {
    const float kept = value;
    const float high = value = kept + step;
    const double above = objective();
    const float low = value = kept - step;
    const double below = objective();
    value = kept;
    return (above - below) / (high - low);
  }

  std::string compare(std::string_view name, std::span<float> values, Values claimed) {
    double floor = 1e-5;
    for (const float slope : claimed) floor = std::max(floor, 1e-3 * std::abs(slope));
    for (std::size_t probe = 0; probe < std::min(values.size(), kMostProbes); ++probe) {
      const std::size_t i = values.size() <= kMostProbes ? probe : random_.below(values.size());
      // A long step is spoilt by a curve or a kink, and a short one by rounding.
      const auto agrees = [&](float step) {
        const double error = std::abs(difference(values[i], step) - claimed[i]);
        return std::isfinite(error) && error <= floor + (0.01 * std::abs(claimed[i]));
      };
      if (agrees(1e-2F) || agrees(1e-3F) || agrees(1e-4F)) continue;
      return fmt::format("its gradient by value {} of {} is {:.4g}, and differences give {:.4g}", i,
                         name, claimed[i], difference(values[i], 1e-3F));
    }
    return {};
  }

  Graph graph_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Layer> layer_;
  RandomStream random_{kKey};
  Batch batch_;
  std::vector<std::vector<float>> inputs_;
  std::vector<float> weights_;
  std::vector<float> direction_;
};

}  // namespace

std::vector<GradientFinding> check_custom_gradients(const Job& job) {
  const Graph graph = build_graph(job);
  std::vector<GradientFinding> findings;
  for (const GraphNode& node : graph.nodes) {
    if (!std::holds_alternative<CustomSpec>(node.kind)) continue;
    findings.push_back({.subject = custom_label(node), .fault = Trial(graph, node).find_fault()});
  }
  return findings;
}

}  // namespace holdfast
