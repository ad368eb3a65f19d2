#include "model/network.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/error.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

Criterion criterion_of(const GraphLoss& loss) {
  if (loss.type == LossType::softmax_cross_entropy) return Criterion::softmax_cross_entropy;
  if (loss.type == LossType::sigmoid_cross_entropy) return Criterion::sigmoid_cross_entropy;
  if (loss.type == LossType::mean_absolute_error) return Criterion::absolute_error;
  if (loss.type == LossType::huber) return Criterion::huber;
  return loss.has_node() ? Criterion::value : Criterion::squared_error;
}

void zero_gaps(Device& device, const ParameterLayout& layout, std::span<float> flat) {
  std::size_t end = 0;
  for (const Parameter& tensor : layout.tensors) {
    device.zero(flat.subspan(end, tensor.offset - end));
    end = tensor.offset + element_count(tensor.shape);
  }
  device.zero(flat.subspan(end));
}

/// Sequences from different features can be joined only step by step.
void require_like_lengths(const Graph& graph, const GraphNode& node, const Pass& pass) {
  for (const std::size_t input : node.inputs) {
    const GraphNode& other = graph.nodes[input];
    if (!node.sequence || !other.sequence || other.sequence == node.sequence ||
        std::ranges::equal(pass.lengths_of(*node.sequence), pass.lengths_of(*other.sequence))) {
      continue;
    }
    throw InputError(fmt::format("{} joins {} and {}, and in one record their lengths differ",
                                 label(node), label(graph.nodes[node.inputs.front()]),
                                 label(other)));
  }
}

}  // namespace

Network::Network(Graph graph, Device& device)
    : graph_(std::move(graph)), device_(device), stages_(graph_.nodes.size()) {}

void Network::reserve(std::size_t examples, std::size_t steps) {
  if (examples <= capacity_ && steps <= step_capacity_) return;
  capacity_ = std::max(capacity_, examples);
  // Reserve a quarter more, since the next batch may be a little longer again.
  if (steps > step_capacity_) step_capacity_ = steps + (steps / 4);
  has_gradients_ = false;
  for (std::size_t place = 0; place < stages_.size(); ++place) {
    const GraphNode& node = graph_.nodes[place];
    const LayerContext context{.graph = graph_,
                               .node = node,
                               .device = device_,
                               .capacity = capacity_,
                               .step_capacity = step_capacity_};
    stages_[place].layer =
        std::visit([&](const auto& spec) { return make_layer(spec, context); }, node.kind);
    stages_[place].inputs.resize(node.inputs.size());
  }
}

void Network::reserve_for_training(std::size_t examples) {
  reserve(examples, 0);
  reserve_gradients();
}

void Network::reserve_gradients() {
  if (std::exchange(has_gradients_, true)) return;
  std::vector<std::size_t> readers(stages_.size());
  for (const GraphLoss& loss : graph_.losses) {
    ++readers[loss.judged];
    ++readers[loss.target];
  }
  std::size_t largest_share = 1;
  for (std::size_t place = stages_.size(); place-- > 0;) {
    const GraphNode& node = graph_.nodes[place];
    if (!node.trainable || !node.feeds_loss) continue;
    for (const std::size_t input : node.inputs) ++readers[input];
    const std::size_t count = (node.sequence ? step_capacity_ : capacity_) * unit_size(node.shape);
    stages_[place].gradient_memory = device_.allocate(count);
    if (readers[place] > 1) largest_share = std::max(largest_share, count);
  }
  shares_[0] = device_.allocate(largest_share);
  shares_[1] = device_.allocate(graph_.losses.size() > 1 ? largest_share : 1);
}

void Network::stage(const Batch& batch) const {
  using enum FeatureInput::Encoding;
  for (const GraphNode& node : graph_.nodes) {
    if (!node.feeds_loss || !(is_feature(node, numbers) || is_feature(node, image))) continue;
    // An empty batch may have no columns.
    const std::size_t column = std::get<FeatureInput>(node.kind).column;
    if (column < batch.columns.size()) device_.stage(batch.columns[column].numbers);
  }
}

void Network::unstage(const Batch& batch) const {
  for (const Column& column : batch.columns) device_.unstage(column.numbers);
}

Pass Network::begin(const Batch& batch, std::span<const float> weights, std::span<Lookup> lookups) {
  expect(batch.size > 0, "a batch has examples");
  const ParameterLayout& layout = graph_.layout;
  if (weights.size() == layout.whole_size()) frozen_ = weights.subspan(layout.size);
  expect(weights.size() >= layout.size && frozen_.size() == layout.frozen_size,
         "the weights have the model's layout");
  table_mirrors_.resize(lookups.size());
  tables_.resize(lookups.size());
  for (std::size_t table = 0; table < lookups.size(); ++table) {
    tables_[table] = {.rows = table_mirrors_[table].rows.copy_of(device_, lookups[table].rows)};
  }
  const Pass pass{.device = device_,
                  .batch = batch,
                  .weights = weights.first(layout.size),
                  .lookups = lookups,
                  .tables = tables_};
  std::size_t steps = 0;
  for (const GraphNode& node : graph_.nodes) {
    const bool is_read =
        node.sequence && node.inputs.empty() && !batch.columns.at(*node.sequence).lengths.empty();
    if (is_read) steps = std::max<std::size_t>({steps, pass.units(node.sequence), 1});
  }
  reserve(batch.size, steps);
  return pass;
}

double Network::evaluate(const Batch& batch, std::span<const float> weights,
                         std::span<Lookup> lookups) {
  const Pass pass = begin(batch, weights, lookups);
  forward(pass);
  losses_.clear();
  double total = 0;
  for (const GraphLoss& loss : graph_.losses) {
    device_.score(scoring_of(batch, loss, 1));
    total += loss.factor * losses_.emplace_back(device_.loss());
  }
  return total;
}

void Network::infer(const Batch& batch, std::span<const float> weights, std::span<Lookup> lookups,
                    const std::vector<bool>& wanted) {
  const Pass pass = begin(batch, weights, lookups);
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
  return weights.empty() || graph_.reduction == LossReduction::sum_over_batch_size
             ? static_cast<double>(batch.size)
             : std::accumulate(weights.begin(), weights.end(), 0.0);
}

ConstMatrix Network::result(std::size_t node) const {
  return {stages_[node].result, static_cast<std::size_t>(graph_.nodes[node].shape.back())};
}

void Network::start(const Batch& batch, RandomKey noise, std::span<const float> weights,
                    std::span<Lookup> lookups, std::span<float> gradient) {
  expect(gradient.size() == graph_.layout.size, "the gradient has the model's layout");
  Pass pass = begin(batch, weights, lookups);
  pass.noise = noise;
  pass.weight = total_weight(batch);
  reserve_gradients();
  forward(pass);
  score(pass);
  clear_row_gradients(lookups);
  zero_gaps(device_, graph_.layout, gradient);
  backward_pass_.emplace(BackwardPass{.pass = pass, .gradient = gradient, .node = stages_.size()});
}

// A node's readers all come after it, so its gradient is whole when its turn comes. Its tensors lie
// before theirs.
std::size_t Network::backward_to(std::size_t offset) {
  BackwardPass& state = backward_pass_.value();
  while (state.node > 0) {
    backward(state.pass, --state.node, state.gradient);
    const GraphNode& node = graph_.nodes[state.node];
    if (node.frozen || node.tensors.empty()) continue;
    const std::size_t reached = graph_.tensor(node, 0).offset;
    if (reached > 0 && reached <= offset) return reached;
  }
  return 0;
}

void Network::forward(const Pass& pass) {
  const bool training = pass.noise.has_value();
  for (std::size_t place = 0; place < stages_.size(); ++place) {
    stages_[place].has_gradient = false;
    if (!training || graph_.nodes[place].feeds_loss) run(pass, place);
  }
}

Pass Network::pass_of(const Pass& pass, std::size_t node) const {
  Pass own = pass;
  if (graph_.nodes[node].frozen) own.weights = frozen_;
  return own;
}

void Network::run(const Pass& pass, std::size_t node) {
  require_like_lengths(graph_, graph_.nodes[node], pass);
  if (prepare_) prepare_(graph_.nodes[node]);
  Stage& stage = stages_[node];
  std::ranges::transform(graph_.nodes[node].inputs, stage.inputs.begin(),
                         [&](std::size_t input) { return stages_[input].result; });
  stage.result = stage.layer->forward(pass_of(pass, node), stage.inputs);
}

void Network::score(const Pass& pass) {
  for (const GraphLoss& loss : graph_.losses) {
    LossOp scoring = scoring_of(pass.batch, loss, loss.factor);
    scoring.weights = training_weights(pass.batch, loss);
    scoring.output_gradient = open_share(loss.judged, 0);
    if (!loss.has_node()) scoring.target_gradient = open_share(loss.target, 1);
    scoring.adds = &loss != &graph_.losses.front();
    device_.score(scoring);
    close_share(loss.judged, scoring.output_gradient);
    close_share(loss.target, scoring.target_gradient);
  }
}

LossOp Network::scoring_of(const Batch& batch, const GraphLoss& loss, double factor) const {
  const Criterion criterion = criterion_of(loss);
  const ConstMatrix output = result(loss.judged);
  // As in Keras, an example's loss is the mean of its terms.
  const std::size_t terms =
      criterion == Criterion::softmax_cross_entropy ? output.rows() : output.values().size();
  const Values target = loss.has_node() ? output.values() : stages_[loss.target].result;
  return {.criterion = criterion,
          .output = output,
          .target = {target, output.columns()},
          .scale = factor * static_cast<double>(batch.size) / static_cast<double>(terms),
          .weights = example_weights(batch),
          .delta = static_cast<float>(loss.delta)};
}

std::span<const float> Network::training_weights(const Batch& batch, const GraphLoss& loss) {
  const std::span<const float> own = example_weights(batch);
  if (loss.class_weights.empty()) return own;
  const std::vector<std::int32_t>& classes =
      batch.columns.at(std::get<FeatureInput>(graph_.nodes[loss.target].kind).column).classes;
  training_weights_.resize(batch.size);
  for (std::size_t example = 0; example < batch.size; ++example) {
    training_weights_[example] =
        loss.class_weights.at(classes[example]) * (own.empty() ? 1 : own[example]);
  }
  return training_weights_;
}

std::span<float> Network::open_share(std::size_t node, std::size_t spare) {
  Stage& stage = stages_[node];
  if (!stage.gradient_memory) return {};
  if (stage.has_gradient) return shares_[spare]->values().first(stage.result.size());
  stage.has_gradient = true;
  return stage.gradient = stage.gradient_memory->values().first(stage.result.size());
}

void Network::close_share(std::size_t node, std::span<const float> share) {
  const std::span<float> sum = stages_[node].gradient;
  if (!share.empty() && share.data() != sum.data()) device_.add(sum, share, sum);
}

void Network::clear_row_gradients(std::span<Lookup> lookups) {
  for (std::size_t table = 0; table < lookups.size(); ++table) {
    std::vector<float>& values = lookups[table].gradient.values;
    values.resize(lookups[table].rows.size());
    tables_[table].gradient = table_mirrors_[table].gradient.room_for(device_, values);
    device_.zero(tables_[table].gradient);
  }
}

DownloadTicket Network::download_row_gradients(std::span<Lookup> lookups) {
  DownloadTicket last{};
  for (std::size_t table = 0; table < lookups.size(); ++table) {
    last = table_mirrors_[table].gradient.download(device_, lookups[table].gradient.values);
  }
  return last;
}

void Network::backward(const Pass& pass, std::size_t place, std::span<float> gradient) {
  const Stage& stage = stages_[place];
  if (!stage.has_gradient) return;
  const GraphNode& node = graph_.nodes[place];
  const Pass own = pass_of(pass, place);
  stage.layer->backward(own, stage.inputs, stage.gradient,
                        node.frozen ? std::span<float>() : gradient);

  for (std::size_t input = 0; input < node.inputs.size(); ++input) {
    const std::size_t source = node.inputs[input];
    if (!graph_.nodes[source].trainable) continue;
    const bool is_last = input + 1 == node.inputs.size();
    if (is_last && !stages_[source].has_gradient && stage.layer->passes_gradient_through()) {
      stages_[source].has_gradient = true;
      stages_[source].gradient = stage.gradient;
      continue;
    }
    const std::span<float> share = open_share(source);
    stage.layer->input_gradient(own, input, stage.gradient, share);
    close_share(source, share);
  }
}

}  // namespace holdfast
