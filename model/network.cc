#include "model/network.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

Criterion criterion_of(LossType loss) {
  if (loss == LossType::softmax_cross_entropy) return Criterion::softmax_cross_entropy;
  if (loss == LossType::sigmoid_cross_entropy) return Criterion::sigmoid_cross_entropy;
  return Criterion::squared_error;
}

void zero_gaps(Device& device, const ParameterLayout& layout, std::span<float> flat) {
  std::size_t end = 0;
  for (const Parameter& tensor : layout.tensors) {
    device.zero(flat.subspan(end, tensor.offset - end));
    end = tensor.offset + element_count(tensor.shape);
  }
  device.zero(flat.subspan(end));
}

}  // namespace

Network::Network(Graph graph, Device& device)
    : graph_(std::move(graph)), device_(device), stages_(graph_.nodes.size()) {}

void Network::reserve(std::size_t examples) {
  if (examples <= capacity_) return;
  for (std::size_t place = 0; place < stages_.size(); ++place) {
    const GraphNode& node = graph_.nodes[place];
    const Blueprint blueprint{
        .graph = graph_, .node = node, .device = device_, .capacity = examples};
    stages_[place].layer =
        std::visit([&](const auto& spec) { return make_layer(spec, blueprint); }, node.kind);
    stages_[place].inputs.resize(node.inputs.size());
  }
  capacity_ = examples;
}

void Network::reserve_for_training(std::size_t examples) {
  if (examples <= training_capacity_) return;
  reserve(examples);
  std::vector<std::size_t> readers(stages_.size());
  ++readers[graph_.judged];
  ++readers[graph_.target];
  std::size_t largest_share = 1;
  for (std::size_t place = stages_.size(); place-- > 0;) {
    const GraphNode& node = graph_.nodes[place];
    if (!node.trainable || !node.feeds_loss) continue;
    for (const std::size_t input : node.inputs) ++readers[input];
    const std::size_t count = examples * element_count(node.shape);
    stages_[place].gradient_memory = device_.allocate(count);
    if (readers[place] > 1) largest_share = std::max(largest_share, count);
  }
  share_ = device_.allocate(largest_share);
  training_capacity_ = examples;
}

double Network::evaluate(const Batch& batch, std::span<const float> weights,
                         std::span<Lookup> lookups) {
  reserve(batch.size);
  const Pass pass{.device = device_, .batch = batch, .weights = weights, .lookups = lookups};
  forward(pass);
  return score(pass, {}, {});
}

void Network::infer(const Batch& batch, std::span<const float> weights, std::span<Lookup> lookups,
                    const std::vector<bool>& wanted) {
  reserve(batch.size);
  const Pass pass{.device = device_, .batch = batch, .weights = weights, .lookups = lookups};
  for (std::size_t place = 0; place < stages_.size(); ++place) {
    if (wanted[place]) run(pass, place);
  }
}

std::span<const float> Network::example_weights(const Batch& batch) const {
  if (!graph_.weight_column) return {};
  return std::span(batch.columns.at(*graph_.weight_column).numbers).first(batch.size);
}

double Network::total_weight(const Batch& batch) const {
  const std::span<const float> weights = example_weights(batch);
  return weights.empty() ? static_cast<double>(batch.size)
                         : std::accumulate(weights.begin(), weights.end(), 0.0);
}

ConstMatrix Network::result(std::size_t node) const {
  return {stages_[node].result, static_cast<std::size_t>(graph_.nodes[node].shape.back())};
}

double Network::differentiate(const Batch& batch, RandomKey noise, std::span<const float> weights,
                              std::span<Lookup> lookups, std::span<float> gradient) {
  expect(gradient.size() == graph_.layout.size, "the gradient has the model's layout");
  reserve_for_training(batch.size);
  const Pass pass{
      .device = device_, .batch = batch, .weights = weights, .lookups = lookups, .noise = noise};
  forward(pass);
  const double loss = score(pass, open_gradient(graph_.judged), open_gradient(graph_.target));
  clear_row_gradients(lookups);
  backward(pass, gradient);
  zero_gaps(device_, graph_.layout, gradient);
  return loss;
}

void Network::forward(const Pass& pass) {
  expect(pass.batch.size > 0, "a batch has examples");
  expect(pass.weights.size() == graph_.layout.size, "the weights have the model's layout");
  const bool training = pass.noise.has_value();
  for (std::size_t place = 0; place < stages_.size(); ++place) {
    stages_[place].gradient = {};
    if (!training || graph_.nodes[place].feeds_loss) run(pass, place);
  }
}

void Network::run(const Pass& pass, std::size_t node) {
  Stage& stage = stages_[node];
  std::ranges::transform(graph_.nodes[node].inputs, stage.inputs.begin(),
                         [&](std::size_t input) { return stages_[input].result; });
  stage.result = stage.layer->forward(pass, stage.inputs);
}

double Network::score(const Pass& pass, std::span<float> output_gradient,
                      std::span<float> target_gradient) {
  const Criterion criterion = criterion_of(graph_.loss);
  const ConstMatrix output = result(graph_.judged);
  // As in Keras, an example's loss is the mean of its terms.
  const std::size_t terms =
      criterion == Criterion::softmax_cross_entropy ? output.rows() : output.values().size();
  const double scale = static_cast<double>(pass.batch.size) / static_cast<double>(terms);

  // Without weights the whole batch is one group, and with them each example is.
  const std::span<const float> weights = example_weights(pass.batch);
  const std::size_t groups = std::max<std::size_t>(weights.size(), 1);
  double loss = 0;
  for (std::size_t group = 0; group < groups; ++group) {
    const auto part = [&](auto all) {
      return all.subspan(group * (all.size() / groups), all.size() / groups);
    };
    loss += device_.score({.criterion = criterion,
                           .output = {part(output.values()), output.columns()},
                           .target = {part(stages_[graph_.target].result), output.columns()},
                           .scale = weights.empty() ? scale : scale * weights[group],
                           .output_gradient = part(output_gradient),
                           .target_gradient = part(target_gradient)});
  }
  return loss;
}

std::span<float> Network::open_gradient(std::size_t node) {
  Stage& stage = stages_[node];
  if (stage.gradient_memory) {
    stage.gradient = stage.gradient_memory->values().first(stage.result.size());
  }
  return stage.gradient;
}

void Network::clear_row_gradients(std::span<Lookup> lookups) {
  for (Lookup& lookup : lookups) {
    lookup.gradient.values.resize(lookup.rows.size());
    device_.zero(lookup.gradient.values);
  }
}

void Network::backward(const Pass& pass, std::span<float> gradient) {
  // A node's readers all come after it, so its gradient is whole when its turn comes.
  for (std::size_t place = stages_.size(); place-- > 0;) {
    const Stage& stage = stages_[place];
    if (stage.gradient.empty()) continue;
    stage.layer->backward(pass, stage.inputs, stage.gradient, gradient);

    const std::vector<std::size_t>& inputs = graph_.nodes[place].inputs;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (!graph_.nodes[inputs[input]].trainable) continue;
      const std::span<float> sum = stages_[inputs[input]].gradient;
      if (sum.empty() && stage.layer->hands_gradient_on()) {
        stages_[inputs[input]].gradient = stage.gradient;
      } else if (sum.empty()) {
        stage.layer->input_gradient(pass, input, stage.gradient, open_gradient(inputs[input]));
      } else {
        const std::span<float> share = share_->values().first(sum.size());
        stage.layer->input_gradient(pass, input, stage.gradient, share);
        device_.add(sum, share, sum);
      }
    }
  }
}

}  // namespace holdfast
