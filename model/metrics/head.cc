#include "model/metrics/head.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/model_schema.h"
#include "data/features/class_packer.h"

namespace holdfast {
namespace {

constexpr std::array<std::string_view, 7> kWordsForYes{"yes", "true", "positive", "y",
                                                       "t",   "1",    "+1"};

/// Null if the target is a layer.
const FeatureSpec* target_of(const LossSpec& loss, const Job& job) {
  const auto found = std::ranges::find(job.features, loss.target, &FeatureSpec::name);
  return found != job.features.end() ? &*found : nullptr;
}

bool is_class(const FeatureSpec* feature) {
  return feature != nullptr && std::holds_alternative<ClassFeature>(feature->kind);
}

std::optional<std::size_t> class_numbered(std::string_view name, std::size_t classes) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(name.begin(), name.end(), number);
  const bool is_one = error == std::errc() && end == name.end() && number < classes;
  return is_one ? std::optional(number) : std::nullopt;
}

std::optional<std::size_t> class_named(const std::string& name, const FeatureSpec& feature) {
  const auto& spellings = std::get<ClassFeature>(feature.kind).values;
  if (const auto found = spellings.find(name); found != spellings.end()) return found->second;
  const std::vector<std::string> names = class_names(feature);
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  if (name.empty()) return std::nullopt;
  return ClassIndex(feature).find(name);
}

[[noreturn]] void refuse_class(std::string_view key, const std::string& name,
                               const FeatureSpec* feature) {
  const std::optional<std::string> near =
      is_class(feature) ? nearest(name, class_names(*feature)) : std::nullopt;
  throw InputError(printable(fmt::format(R"({} names "{}", which is no class of the target{})", key,
                                         name, near ? "; the nearest is \"" + *near + "\"" : "")));
}

/// Of two classes, the one whose name means yes, unless both do.
std::optional<std::size_t> class_for_yes(const Head& head) {
  const auto means_yes = [&](std::size_t number) {
    return std::ranges::count(kWordsForYes, boost::to_lower_copy(head.class_name(number))) > 0;
  };
  if (head.classes() != 2 || means_yes(0) == means_yes(1)) return std::nullopt;
  const std::size_t yes = means_yes(1) ? 1 : 0;
  // If the other class is "2", then "1" is only the first of the codes, and does not mean yes.
  const std::string other = head.class_name(1 - yes);
  const bool is_code = head.class_name(yes) == "1" && other != "0" && other != "-1";
  return is_code ? std::nullopt : std::optional(yes);
}

Head head_of(const Job& job, const Graph& graph, std::size_t number, const FeatureSpec* target) {
  const GraphLoss& loss = graph.losses[number];
  const Shape& shape = graph.nodes[loss.prediction].shape;
  Head head{.name = head_name(job.model, number),
            .loss = loss,
            .units = element_count(shape),
            .columns = static_cast<std::size_t>(shape.back()),
            .top_k = job.model.top_k,
            .heads = graph.losses.size()};
  head.picks_class =
      head.columns > 1 && (loss.type != LossType::sigmoid_cross_entropy || is_class(target));
  if (is_class(target)) head.class_names = class_names(*target);
  if (target != nullptr && !link_of(loss.type)) head.own_units = TargetUnits::of(*target);
  return head;
}

void choose_positive(const Job& job, std::vector<Head>& heads) {
  const std::string& name = job.model.positive;
  const std::vector<LossSpec> losses = all_losses(job.model);
  bool may_be_known = name.empty();
  for (std::size_t number = 0; number < heads.size(); ++number) {
    Head& head = heads[number];
    const FeatureSpec* target = target_of(losses[number], job);
    if (is_class(target)) {
      head.positive = class_named(name, *target);
      may_be_known |= class_count(*target) == 0;
    } else if (link_of(head.loss.type)) {
      head.positive = class_numbered(name, head.classes());
    }
    may_be_known |= head.positive.has_value();
    if (!head.positive) head.positive = class_for_yes(head);
  }
  if (!may_be_known) refuse_class("model.positive", name, target_of(losses.front(), job));
}

bool is_error(Metric metric) {
  return metric == Metric::mse || metric == Metric::mae || metric == Metric::rmse;
}

/// Why the metric has no meaning for the head. Empty if it has one.
std::string objection_to(Metric metric, const Head& head, const Graph& graph) {
  const GraphLoss& loss = head.loss;
  if (is_of_boxes(metric) != (loss.type == LossType::ssd)) {
    return is_of_boxes(metric) ? "judges boxes, so it needs an ssd loss"
                               : "cannot judge boxes; a detector has map50 and map";
  }
  if (is_of_boxes(metric)) return "";
  const GraphNode& output = graph.nodes[loss.prediction];
  // A custom loss may take a target of any shape.
  if (squeezed(output.shape) != squeezed(graph.nodes[loss.target].shape)) {
    return fmt::format("cannot be had: {} does not fit its target, {}", with_shape(output),
                       with_shape(graph.nodes[loss.target]));
  }
  if (is_error(metric) || metric == Metric::accuracy) return "";
  if (!link_of(loss.type) && !loss.has_node()) {
    return "judges probabilities, so it needs a cross-entropy as the loss";
  }
  if (metric == Metric::top_k) {
    if (head.picks_class && head.top_k < head.columns) return "";
    return fmt::format("needs more classes than model.top_k, which is {}, and {} chooses among {}",
                       head.top_k, label(output), head.classes());
  }
  if (metric == Metric::precision || metric == Metric::recall || metric == Metric::f1) {
    if (head.classes() <= head.most_places()) return "";
    return fmt::format("is for up to {} classes, and {} has {}", with_commas(head.most_places()),
                       label(output), with_commas(head.classes()));
  }
  if (metric != Metric::log_loss && loss.type == LossType::softmax_cross_entropy &&
      head.columns != 2) {
    return fmt::format("is for two classes, and {} has {}", label(output), head.columns);
  }
  return "";
}

void deal_metric(Metric metric, const Graph& graph, std::vector<Head>& heads) {
  const std::string name(name_of(metric));
  bool is_dealt = false;
  for (Head& head : heads) {
    const GraphNode& target = graph.nodes[head.loss.target];
    const bool classifies = link_of(head.loss.type) || head.loss.type == LossType::ssd ||
                            is_feature(target, FeatureInput::Encoding::one_hot) ||
                            is_feature(target, FeatureInput::Encoding::binary);
    if (classifies == is_error(metric) || !objection_to(metric, head, graph).empty()) continue;
    head.metrics.push_back({metric, is_dealt ? head.name + "_" + name : name});
    is_dealt = true;
  }
  if (is_dealt) return;
  const std::string objection = objection_to(metric, heads.front(), graph);
  if (!objection.empty()) throw InputError(fmt::format("model.metrics: {} {}", name, objection));
  heads.front().metrics.push_back({metric, name});
}

}  // namespace

std::string Head::class_name(std::size_t number) const {
  return number < class_names.size() ? class_names[number] : std::to_string(number);
}

bool Head::has(std::initializer_list<Metric> any) const {
  return std::ranges::any_of(
      metrics, [&](const NamedMetric& own) { return std::ranges::count(any, own.metric) > 0; });
}

bool is_of_boxes(Metric metric) { return metric == Metric::map50 || metric == Metric::map; }

std::vector<Head> heads_of(const Job& job, const Graph& graph) {
  std::vector<Head> heads;
  for (const LossSpec& loss : all_losses(job.model)) {
    heads.push_back(head_of(job, graph, heads.size(), target_of(loss, job)));
  }
  choose_positive(job, heads);
  for (const Metric metric : job.model.metrics) deal_metric(metric, graph, heads);
  return heads;
}

void check_heads(const Job& job, const Graph& graph) {
  std::vector<std::string> names{"loss"};
  for (const Head& head : heads_of(job, graph)) {
    if (head.heads > 1) names.push_back(head.name + "_loss");
    for (const Head::NamedMetric& metric : head.metrics) names.push_back(metric.name);
  }
  if (std::ranges::count(names, job.eval.monitor) > 0) return;
  throw InputError(printable(fmt::format(R"(eval.monitor is "{}", but the model's scores are {})",
                                         job.eval.monitor, fmt::join(names, ", "))));
}

std::vector<float> class_weights_of(const LossSpec& loss, const Job& job) {
  if (loss.class_weights.empty()) return {};
  const FeatureSpec* target = target_of(loss, job);
  if (!is_class(target)) {
    throw InputError(printable(
        fmt::format(R"(model.loss.class_weights needs a target of type class, and "{}" is not one)",
                    loss.target)));
  }
  if (class_count(*target) == 0) return {};
  std::vector<float> weights(class_count(*target), 1);
  for (const auto& [name, weight] : loss.class_weights) {
    const std::optional<std::size_t> number = class_named(name, *target);
    if (!number) refuse_class("model.loss.class_weights", name, target);
    weights.at(*number) = static_cast<float>(weight);
  }
  if (std::ranges::max(weights) == 0) throw InputError("model.loss.class_weights are all 0");
  return weights;
}

}  // namespace holdfast
