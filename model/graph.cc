#include "model/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numbers>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/model_schema.h"
#include "model/layers/types.h"
#include "model/metrics/head.h"

namespace holdfast {
namespace {

/// The most values in one node's result for one slice. Dropout and oneDNN count elements in 32
/// bits.
constexpr std::uint64_t kMaxValues = (1ULL << 31U) - 1;

constexpr std::string_view kLoss = "model.loss";

/// The node's `activation` key, or null if its type has none.
Activation* activation_in(GraphNode::Kind& kind) {
  return std::visit(
      [](auto& spec) -> Activation* {
        if constexpr (requires { spec.activation; }) return &spec.activation;
        return nullptr;
      },
      kind);
}

std::optional<Activation> activation_of(GraphNode node) {
  const Activation* activation = activation_in(node.kind);
  return activation != nullptr ? std::optional(*activation) : std::nullopt;
}

/// A moving average that is corrected from a value n updates old overshoots, and a variance then
/// turns negative, unless each correction is at most 1 / (e·n) of the distance.
double least_momentum(const TrainSpec& train) {
  return train.mode == Mode::async ? 1 - (1 / (std::numbers::e * train.slices)) : 0;
}

template <class... Arguments>
[[noreturn]] void refuse_model(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw InputError(fmt::format(format, std::forward<Arguments>(arguments)...));
}

class GraphBuilder {
 public:
  explicit GraphBuilder(const Job& job) : job_(job), losses_(all_losses(job.model)) {}

  Graph build() && {
    graph_.reduction = job_.model.loss.reduction;
    graph_.least_momentum = least_momentum(job_.train);
    graph_.slice_size =
        job_.train.batch_size / (job_.train.mode == Mode::async ? 1 : job_.train.slices);
    for (const LayerSpec& layer : job_.model.layers) add_layer(layer);
    if (std::ranges::none_of(graph_.nodes, &GraphNode::is_trained)) {
      refuse_model("model.layers: the model has no parameters to train; it needs {}",
                   graph_.layout.frozen.empty() ? "a dense layer" : "a layer that is not frozen");
    }
    graph_.layout.size = std::max(graph_.layout.size, kTensorAlignment);
    for (Parameter& tensor : graph_.layout.frozen) tensor.offset += graph_.layout.size;
    for (const LossSpec& loss : losses_) graph_.losses.push_back(add_loss(loss));
    if (!job_.model.loss.weight.empty()) {
      const auto weight =
          std::ranges::find(job_.features, job_.model.loss.weight, &FeatureSpec::name);
      graph_.weight_column = weight - job_.features.begin();
    }
    check_heads(job_, graph_);
    check_uses();
    return std::move(graph_);
  }

 private:
  const GraphNode& at(std::size_t place) const { return graph_.nodes[place]; }

  std::size_t append(GraphNode node) {
    const std::size_t examples = slice_capacity(job_.train);
    if (rough_size(node.shape) < 1) refuse_model("{} holds no values", with_shape(node));
    if (rough_size(node.shape) * static_cast<double>(examples) > kMaxValues) {
      refuse_model("{} is too large: a slice of {} would hold more than {} values",
                   with_shape(node), counted(examples, "example"), with_commas(kMaxValues));
    }
    node.trainable = node.is_trained() || std::ranges::any_of(node.inputs, [&](std::size_t input) {
                       return at(input).trainable;
                     });
    graph_.nodes.push_back(std::move(node));
    return graph_.nodes.size() - 1;
  }

  std::size_t append_activation(std::size_t input, Activation activation) {
    return append({.name = at(input).name,
                   .kind = ActivationSpec{activation},
                   .inputs = {input},
                   .shape = at(input).shape,
                   .sequence = at(input).sequence});
  }

  /// A feature gets its node when it is first read, so that an unused one costs nothing.
  std::size_t resolve(const std::string& name, std::string_view reader) {
    if (const auto found = places_.find(name); found != places_.end()) return found->second;
    const auto feature = std::ranges::find(job_.features, name, &FeatureSpec::name);
    if (feature == job_.features.end()) {
      refuse_model("{} reads \"{}\", which is neither a feature nor an earlier layer", reader,
                   printable(name));
    }
    FeatureInput input{.column = static_cast<std::size_t>(feature - job_.features.begin())};
    if (std::holds_alternative<ClassFeature>(feature->kind)) {
      input.encoding = FeatureInput::Encoding::one_hot;
    } else if (std::holds_alternative<IdFeature>(feature->kind)) {
      input.encoding = FeatureInput::Encoding::ids;
    } else if (std::holds_alternative<BoxesFeature>(feature->kind)) {
      input.encoding = FeatureInput::Encoding::boxes;
    } else if (std::holds_alternative<ImageFeature>(feature->kind)) {
      input.encoding = FeatureInput::Encoding::image;
    }
    GraphNode node{.name = name, .kind = input, .shape = shape_of(*feature, reader)};
    if (is_sequence(node.shape)) node.sequence = input.column;
    if (node.shape == Shape{kAnyLength}) node.shape.push_back(1);
    return places_[name] = append(std::move(node));
  }

  Shape shape_of(const FeatureSpec& feature, std::string_view reader) const {
    const std::string subject = fmt::format("{} reads \"{}\"", reader, printable(feature.name));
    if (const auto* image = std::get_if<ImageFeature>(&feature.kind)) {
      return {image->height, image->width, image->channels};
    }
    if (const auto* number = std::get_if<NumberFeature>(&feature.kind)) {
      return number->shape.empty() ? Shape{1} : number->shape;
    }
    if (std::holds_alternative<IdFeature>(feature.kind)) {
      return {static_cast<std::int64_t>(field_count(feature))};
    }
    if (const auto* boxes = std::get_if<BoxesFeature>(&feature.kind)) return {boxes->count};
    const auto* classes = std::get_if<ClassFeature>(&feature.kind);
    if (classes == nullptr) refuse_model("{}, but a passthrough is not for the model", subject);
    if (classes->count > 0) return {classes->count};
    // A server's host reads no data, so the size of the model cannot depend on it.
    if (reader != kLoss) refuse_model("{}, so that feature needs its count or its names", subject);
    if (feature.learnt) return {class_count(feature)};
    const auto loss = std::ranges::find(losses_, feature.name, &LossSpec::target);
    return {std::max<std::int64_t>(at(places_.at(loss->input)).shape.back(), 2)};
  }

  void add_layer(const LayerSpec& layer) {
    GraphNode node{.name = layer.name, .frozen = layer.frozen};
    std::visit([&](const auto& spec) { node.kind = spec; }, layer.kind);
    if (auto* norm = std::get_if<BatchNormSpec>(&node.kind)) {
      norm->momentum = std::max(norm->momentum, graph_.least_momentum);
    }
    expect(!layer.inputs.empty(), "a layer has an input");
    for (const std::string& input : layer.inputs)
      node.inputs.push_back(resolve(input, label(node)));
    NodeBuilder builder(layer, node, graph_);
    std::visit([&](const auto& spec) { plan(spec, builder); }, layer.kind);

    std::optional<Activation> apart;
    // A softmax needs whole rows, and a cross-entropy needs the logits: neither can be fused.
    if (Activation* own = activation_in(node.kind); own != nullptr && node.has_parameters()) {
      const bool is_link = std::ranges::any_of(losses_, [&](const LossSpec& loss) {
        return loss.input == layer.name && link_of(loss.type) == *own;
      });
      if (is_link || *own == Activation::softmax) apart = std::exchange(*own, Activation::linear);
    }
    std::size_t place = append(std::move(node));
    if (apart) place = append_activation(place, *apart);
    places_[layer.name] = place;
    graph_.layers.push_back(place);
  }

  GraphLoss add_loss(const LossSpec& spec) {
    const std::size_t output = resolve(spec.input, kLoss);
    const std::size_t target = resolve(spec.target, kLoss);
    for (const std::size_t place : {output, target}) {
      if (!at(place).sequence) continue;
      refuse_model("model.loss: {} is a sequence of any length, and a loss needs a fixed shape",
                   label(at(place)));
    }
    GraphLoss loss{.type = spec.type,
                   .factor = spec.factor,
                   .judged = output,
                   .prediction = output,
                   .target = target,
                   .delta = spec.delta,
                   .class_weights = class_weights_of(spec, job_)};
    if (spec.type == LossType::ssd) {
      loss.judged = append(
          {.name = std::string(kLoss), .kind = spec.ssd, .inputs = {output, target}, .shape = {1}});
      return loss;
    }
    if (spec.type == LossType::custom) {
      GraphNode node{.name = spec.custom.name, .kind = spec.custom, .inputs = {output, target}};
      const LayerSpec layer;
      NodeBuilder builder(layer, node, graph_);
      plan(spec.custom, builder);
      loss.judged = append(std::move(node));
      return loss;
    }
    const std::optional<Activation> link = link_of(spec.type);
    loss.target = fit_target(output, target, link);
    if (!link) return loss;
    if (activation_of(at(output)) == link) {
      loss.judged = at(output).inputs.front();
    } else {
      loss.prediction = append_activation(output, *link);
    }
    if (loss.judged == loss.target) {
      refuse_model("model.loss compares {} with its own logits", label(at(output)));
    }
    require_logits(loss.judged, *link);
    return loss;
  }

  /// The node that holds the target in the output's shape.
  std::size_t fit_target(std::size_t output_place, std::size_t target_place,
                         std::optional<Activation> link) {
    const GraphNode& output = at(output_place);
    const GraphNode& target = at(target_place);
    if (output_place == target_place)
      refuse_model("model.loss compares {} with itself", label(output));
    if (holds_ids(target)) {
      refuse_model("model.loss: the ids of {} cannot be a target; make it a class or a number",
                   label(target));
    }
    const bool softmax = link == Activation::softmax;
    const auto* feature = std::get_if<FeatureInput>(&target.kind);
    const bool classes = feature != nullptr && feature->encoding == FeatureInput::Encoding::one_hot;
    const bool binary = classes && !softmax && target.shape == Shape{2};
    if (binary && element_count(output.shape) == 1) {
      return append({.name = target.name,
                     .kind = FeatureInput{feature->column, FeatureInput::Encoding::binary},
                     .shape = {1}});
    }
    if (classes && output.shape != target.shape) {
      refuse_model("model.loss: {} does not fit {} with count = {}, which needs shape {}{}",
                   with_shape(output), label(target), target.shape.back(), binary ? "[1] or " : "",
                   to_string(target.shape));
    }
    if (squeezed(output.shape) != squeezed(target.shape)) {
      refuse_model("model.loss: {} does not fit its target, {}", with_shape(output),
                   with_shape(target));
    }
    if (softmax && output.shape.back() == 1) {
      refuse_model(
          "model.loss: a softmax over the one unit of {} is always 1; use sigmoid_cross_entropy",
          with_shape(output));
    }
    return target_place;
  }

  /// Refuses probabilities that reach the loss through layers that only move values around, since
  /// the loss would squash them a second time.
  void require_logits(std::size_t judged, Activation link) const {
    std::vector<bool> reaches(judged + 1);
    reaches[judged] = true;
    for (std::size_t place = judged + 1; place-- > 0;) {
      const GraphNode& node = at(place);
      if (!reaches[place]) continue;
      if (activation_of(node) == link) {
        refuse_model(
            "model.loss: {} gives probabilities, and the loss would treat them as logits; remove "
            "its activation, or make it the loss's input",
            label(node));
      }
      const LayerType* type = node.layer_type();
      if (type == nullptr || !type->keeps_meaning()) continue;
      for (const std::size_t input : node.inputs) reaches[input] = true;
    }
  }

  void check_uses() {
    std::vector<std::size_t> judged;
    std::vector<std::size_t> roots;
    for (const GraphLoss& loss : graph_.losses) {
      judged.insert(judged.end(), {loss.judged, loss.target});
      roots.insert(roots.end(), {loss.prediction, loss.target});
    }
    for (const std::string& output : job_.model.outputs) {
      roots.push_back(graph_.outputs.emplace_back(resolve(output, "model.outputs")));
      if (at(roots.back()).sequence) {
        refuse_model(
            "model.outputs: {} is a sequence of any length, and an output needs a fixed shape",
            label(at(roots.back())));
      }
    }
    const std::vector<bool> used = ancestry(graph_, roots);
    // The last unused layer is named, because it is why any before it are unused.
    for (std::size_t layer = graph_.layers.size(); layer-- > 0;) {
      if (used[graph_.layers[layer]]) continue;
      refuse_model("{} is used by nothing: no layer reads it, nor the loss, nor model.outputs",
                   label(at(graph_.layers[layer])));
    }
    const std::vector<bool> feeds_loss = ancestry(graph_, judged);
    for (std::size_t place = 0; place < feeds_loss.size(); ++place) {
      GraphNode& node = graph_.nodes[place];
      node.feeds_loss = feeds_loss[place];
      if (!node.feeds_loss && node.is_trained()) {
        refuse_model("{} would never be trained: the loss does not depend on it", label(node));
      }
    }
  }

  const Job& job_;
  std::vector<LossSpec> losses_;
  Graph graph_;
  /// The node of each name that has one so far.
  std::map<std::string, std::size_t> places_;
};

}  // namespace

const LayerType* GraphNode::layer_type() const {
  return std::visit(
      []<class Spec>(const Spec&) -> const LayerType* {
        if constexpr (std::is_same_v<Spec, FeatureInput> || std::is_same_v<Spec, SsdLossSpec>) {
          return nullptr;
        } else {
          return &Spec::kType;
        }
      },
      kind);
}

bool is_feature(const GraphNode& node, FeatureInput::Encoding encoding) {
  const auto* feature = std::get_if<FeatureInput>(&node.kind);
  return feature != nullptr && feature->encoding == encoding;
}

std::string label(const GraphNode& node) {
  return fmt::format("{} \"{}\"",
                     std::holds_alternative<FeatureInput>(node.kind) ? "feature" : "layer",
                     printable(node.name));
}

std::string with_shape(const GraphNode& node) {
  return fmt::format("{} of shape {}", label(node), to_string(node.shape));
}

double rough_size(const Shape& shape) {
  double size = 1;
  for (const std::int64_t extent : shape) size *= static_cast<double>(extent);
  return is_sequence(shape) ? size / kAnyLength : size;
}

Shape squeezed(Shape shape) {
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape;
}

std::size_t unit_size(const Shape& shape) { return static_cast<std::size_t>(rough_size(shape)); }

std::optional<Activation> link_of(LossType loss) {
  if (loss == LossType::softmax_cross_entropy) return Activation::softmax;
  if (loss == LossType::sigmoid_cross_entropy) return Activation::sigmoid;
  return std::nullopt;
}

Graph build_graph(const Job& job) {
  if (!job.provider.empty()) {
    throw InputError(printable(
        fmt::format("this model is not built in: only the program that trains with {} can use it",
                    job.provider)));
  }
  return GraphBuilder(job).build();
}

std::vector<bool> ancestry(const Graph& graph, const std::vector<std::size_t>& roots) {
  std::vector<bool> marked(graph.nodes.size());
  for (const std::size_t root : roots) marked[root] = true;
  for (std::size_t place = marked.size(); place-- > 0;) {
    if (!marked[place]) continue;
    for (const std::size_t input : graph.nodes[place].inputs) marked[input] = true;
  }
  return marked;
}

std::size_t slice_capacity(const TrainSpec& train) {
  return (std::size_t{train.batch_size} + train.slices - 1) / train.slices;
}

std::uint32_t inference_batch_size(const Graph& graph) {
  constexpr double kMostValues = 1U << 26U;
  double values = 0;
  for (const GraphNode& node : graph.nodes) values += rough_size(node.shape);
  std::uint32_t examples = 256;
  while (examples > 1 && values * examples > kMostValues) examples /= 2;
  return examples;
}

}  // namespace holdfast
