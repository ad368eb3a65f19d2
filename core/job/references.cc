#include "core/job/references.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "core/base/text.h"
#include "core/job/model_schema.h"
#include "core/job/optimizer_types.h"
#include "core/job/table.h"
#include "core/job/window_schema.h"

namespace holdfast {
namespace {

using Names = std::vector<std::string>;

/// Names in the order in which they were added.
class KnownNames {
 public:
  void add(const std::string& name) {
    list_.push_back(name);
    set_.insert(name);
  }
  bool contains(const std::string& name) const { return set_.contains(name); }
  const Names& list() const { return list_; }

 private:
  Names list_;
  std::set<std::string> set_;
};

/// `value` is a name or a list of them, and each must be one of `known`, which are `what`.
void require_known(const Value& value, const KnownNames& known, std::string_view what) {
  for (const Value& item : form::elements(value)) {
    const std::string name = *item.as_text();
    if (known.contains(name)) continue;
    refuse(item, fmt::format("names {}, which is not {}; the nearest is {}", in_quotes(name), what,
                             in_quotes(*nearest(name, known.list()))));
  }
}

void require_distinct(const Value& list) {
  std::set<std::string> seen;
  for (const Value& item : form::elements(list)) {
    const std::string name = *item.as_text();
    if (!seen.insert(name).second) refuse(list, "names " + in_quotes(name) + " twice");
  }
}

KnownNames feature_names(const Job& job) {
  KnownNames names;
  for (const FeatureSpec& feature : job.features) names.add(feature.name);
  return names;
}

void check_source(const Value& source, const KnownNames& features) {
  if (source.type != Value::Type::table) return;
  std::set<std::string_view> given;
  for (const Value& file : source.items) {
    given.insert(file.key);
    if (features.contains(file.key)) continue;
    refuse_at(file, fmt::format("unknown key {}: it is not a feature; the nearest is {}", file.path,
                                *nearest(file.key, features.list())));
  }
  for (const std::string& feature : features.list()) {
    if (!given.contains(feature))
      refuse(source, "has no file for the feature " + in_quotes(feature));
  }
}

std::string first_input(const Value& layer, const Job& job) {
  Names features;
  for (const FeatureSpec& feature : job.features) {
    const bool is_passthrough = std::holds_alternative<PassthroughFeature>(feature.kind);
    if (!is_passthrough && feature.name != job.model.loss.weight) features.push_back(feature.name);
  }
  if (features.empty()) refuse(layer, "is the first layer, and there is no feature for it to read");
  for (const LossSpec& loss : all_losses(job.model)) {
    if (features.size() > 1) std::erase(features, loss.target);
  }
  if (features.size() > 1) {
    refuse(layer, fmt::format("is the first layer and needs an input: one of {}",
                              fmt::join(features, ", ")));
  }
  return features.front();
}

/// How many inputs a layer takes, in words. Empty if `count` is right.
std::string_view wanted_inputs(LayerType::Inputs inputs, std::size_t count) {
  switch (inputs) {
    case LayerType::Inputs::one:
      return count == 1 ? "" : "one input";
    case LayerType::Inputs::two_or_more:
      return count >= 2 ? "" : R"(two or more inputs, as input = ["a", "b"])";
    case LayerType::Inputs::one_or_more:
    case LayerType::Inputs::id_features:
      break;
  }
  return count >= 1 ? "" : "one or more inputs";
}

void check_input_count(const Value& value, const LayerSpec& layer) {
  const std::size_t count = layer.inputs.size();
  const std::string_view wanted = wanted_inputs(layer.type().inputs, count);
  if (wanted.empty()) return;
  const Value* input = value.find("input");
  refuse_at(input != nullptr ? *input : value,
            fmt::format("{} takes {}, not {}", value.path, wanted, count));
}

/// Gives an embedding the `dim` of the one whose table it uses. `dims` has the earlier embeddings'.
void resolve_table(const Value& value, const std::map<std::string, std::uint32_t>& dims,
                   const KnownNames& embeddings, EmbeddingSpec& layer) {
  const Value* table = value.find("table");
  if (table == nullptr) return;
  if (dims.empty()) refuse(*table, "must name an earlier embedding layer, and there is none");
  require_known(*table, embeddings, "an earlier embedding layer");
  const std::uint32_t dim = dims.at(layer.table);
  if (layer.dim != 0 && layer.dim != dim) {
    refuse(value.at("dim"), fmt::format("is {}, but the table of {} has dim = {}", layer.dim,
                                        in_quotes(layer.table), dim));
  }
  layer.dim = dim;
}

void check_weight(const Value& value, const KnownNames& features, const Job& job) {
  require_known(value, features, "a feature");
  const auto feature = std::ranges::find(job.features, job.model.loss.weight, &FeatureSpec::name);
  const auto* number = std::get_if<NumberFeature>(&feature->kind);
  if (number == nullptr || number->is_sequence() || element_count(number->shape) != 1 ||
      number->normalize != Normalize::none) {
    refuse(value, "must name a feature of one number, which is not normalised");
  }
}

void resolve_loss(const Value& value, const KnownNames& layers, LossSpec& loss) {
  if (const Value* input = value.find("input")) {
    require_known(*input, layers, "a layer");
  } else {
    loss.input = layers.list().back();
  }
  if (loss.target == loss.input) {
    refuse(value.at("target"), "is the loss's own input, so there would be nothing to learn");
  }
}

void resolve_model(const Value& value, const KnownNames& features, Job& job) {
  ModelSpec& model = job.model;
  if (model.layers.empty()) refuse(value.at("layers"), "is empty");
  KnownNames layers;
  KnownNames everything = features;
  for (const LayerSpec& layer : model.layers) {
    layers.add(layer.name);
    everything.add(layer.name);
  }
  const std::span<const Value> losses = form::elements(value.at("loss"));
  for (const Value& loss : losses) {
    require_known(loss.at("target"), everything, "a feature or a layer");
    const Value* weight = loss.find("weight");
    if (weight == nullptr || weight->is_number()) continue;
    if (&loss != losses.data())
      refuse(*weight, "must be a number: the first loss's feature weighs the examples for all");
    check_weight(*weight, features, job);
  }

  KnownNames earlier = features;
  KnownNames embeddings;
  std::map<std::string, std::uint32_t> dims;
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const Value& item = form::elements(value.at("layers"))[i];
    LayerSpec& layer = model.layers[i];
    if (earlier.contains(layer.name)) {
      refuse(item, features.contains(layer.name) ? "has the same name as a feature"
                                                 : "has the same name as an earlier layer");
    }
    if (const Value* input = item.find("input")) {
      require_known(*input, earlier, "a feature or an earlier layer");
    } else {
      layer.inputs = {i > 0 ? earlier.list().back() : first_input(item, job)};
    }
    check_input_count(item, layer);
    if (auto* embedding = std::get_if<EmbeddingSpec>(&layer.kind)) {
      resolve_table(item, dims, embeddings, *embedding);
      embeddings.add(layer.name);
      dims[layer.name] = embedding->dim;
    }
    earlier.add(layer.name);
  }

  for (std::size_t i = 0; i < losses.size(); ++i) {
    resolve_loss(losses[i], layers, i == 0 ? model.loss : model.other_losses[i - 1]);
  }
  if (const Value* outputs = value.find("outputs")) {
    require_known(*outputs, layers, "a layer");
    require_distinct(*outputs);
  }
  if (model.outputs.empty()) model.outputs = {model.loss.input};
  if (const Value* metrics = value.find("metrics")) require_distinct(*metrics);
}

/// As in the SSD paper: they rise evenly from 0.2 to 0.9, and each map also has the size that is
/// half way to the next.
std::vector<std::vector<double>> usual_sizes(std::size_t maps) {
  const auto size = [&](std::size_t map) {
    if (map == maps) return 1.0;
    return 0.2 + (0.7 * static_cast<double>(map) / std::max(static_cast<double>(maps) - 1, 1.0));
  };
  std::vector<std::vector<double>> sizes;
  sizes.reserve(maps);
  for (std::size_t map = 0; map < maps; ++map) {
    sizes.push_back({size(map), std::sqrt(size(map) * size(map + 1))});
  }
  return sizes;
}

void settle_anchors(const Value& value, std::size_t maps, SsdSpec& ssd) {
  if (value.find("sizes") == nullptr) ssd.sizes = usual_sizes(maps);
  if (ssd.sizes.size() != maps || std::ranges::count(ssd.sizes, std::vector<double>()) > 0) {
    refuse(value.at("sizes"),
           fmt::format("needs a size, or a list of sizes, for each of the layer's {}",
                       counted(maps, "input")));
  }
  if (ssd.aspect_ratios.empty()) refuse(value.at("aspect_ratios"), "is empty");
}

void settle_ssd_loss(const Value& value, const LossSpec& loss, Job& job) {
  const auto feature = std::ranges::find(job.features, loss.target, &FeatureSpec::name);
  const auto* boxes =
      feature != job.features.end() ? std::get_if<BoxesFeature>(&feature->kind) : nullptr;
  auto* ssd = std::get_if<SsdSpec>(
      &std::ranges::find(job.model.layers, loss.input, &LayerSpec::name)->kind);
  if (loss.type != LossType::ssd) {
    if (boxes == nullptr) return;
    refuse(value.at("target"), R"(names boxes, which only a loss of type "ssd" takes)");
  }
  if (boxes == nullptr) refuse(value.at("target"), "must name a feature of type boxes");
  if (ssd == nullptr) {
    refuse(value,
           fmt::format("judges a layer of type ssd, and {} is not one", in_quotes(loss.input)));
  }
  if (ssd->classes != 0 && ssd->classes != boxes->count) {
    refuse(value,
           fmt::format("judges {}, which has classes = {}, by {}, which has count = {}",
                       in_quotes(loss.input), ssd->classes, in_quotes(loss.target), boxes->count));
  }
  ssd->classes = boxes->count;
}

/// Checks the ssd layers against their losses, and fills in the classes and the anchors' sizes.
void resolve_detectors(const Value& model, Job& job) {
  const std::vector<LossSpec> losses = all_losses(job.model);
  for (std::size_t i = 0; i < losses.size(); ++i) {
    settle_ssd_loss(form::elements(model.at("loss"))[i], losses[i], job);
  }
  for (std::size_t i = 0; i < job.model.layers.size(); ++i) {
    LayerSpec& layer = job.model.layers[i];
    auto* ssd = std::get_if<SsdSpec>(&layer.kind);
    if (ssd == nullptr) continue;
    const Value& value = form::elements(model.at("layers"))[i];
    if (ssd->classes == 0) refuse(value, R"(needs a loss of type "ssd" that judges it)");
    settle_anchors(value, layer.inputs.size(), *ssd);
  }
}

/// Defaults for an optimizer of table rows. A row gets only its few examples' share of a batch's
/// mean gradient, whose square Keras's initial accumulator of 0.1 would drown. Its steps shrink
/// from the first on, so Keras's rate would move it by a few hundredths in all. `value` is the
/// optimizer's table in the document, or null.
void suit_rows(const Value* value, OptimizerSpec& optimizer) {
  constexpr double kFirstAccumulatorOfRows = 1e-6;
  constexpr double kRateOfRows = 0.05;
  if (value == nullptr) return;
  if (value->find("initial_accumulator_value") == nullptr) {
    optimizer.initial_accumulator_value = kFirstAccumulatorOfRows;
  }
  const Value* rate = value->find("learning_rate");
  if (rate != nullptr && rate->type == Value::Type::table) rate = rate->find("initial");
  const bool accumulates = optimizer_type(optimizer.type).accumulates();
  if (accumulates && rate == nullptr) optimizer.learning_rate.initial = kRateOfRows;
}

/// The defaults of other tables that depend on the layers.
void suit_layers(const Value& root, Job& job) {
  const std::span<const Value> values = form::elements(root.at("model").at("layers"));
  for (std::size_t i = 0; i < values.size(); ++i) {
    LayerSpec& layer = job.model.layers[i];
    if (!layer.type().has_table() || values[i].find("table") != nullptr) continue;
    if (layer.optimizer) {
      suit_rows(values[i].find("optimizer"), *layer.optimizer);
    } else {
      suit_rows(root.find("optimizer"), job.optimizer);
    }
  }
  if (job.has_default_slices)
    job.train.slices = std::min(job.train.slices, most_default_slices(job));
}

/// Every name that a score of the model may have. Its shapes decide which of them it does have.
KnownNames possible_scores(const ModelSpec& model) {
  Names plain{"loss"};
  for (const Metric metric : model.metrics) plain.emplace_back(name_of(metric));
  KnownNames scores;
  for (const std::string& name : plain) scores.add(name);
  for (std::size_t loss = 0; !model.other_losses.empty() && loss <= model.other_losses.size();
       ++loss) {
    const std::string prefix = head_name(model, loss) + "_";
    for (const std::string& name : plain) scores.add(prefix + name);
  }
  return scores;
}

void resolve_eval(const Value& root, const Job& job) {
  const Value* eval = root.find("eval");
  if (eval == nullptr) return;
  if (const Value* monitor = eval->find("monitor")) {
    require_known(*monitor, possible_scores(job.model), "the loss or one of model.metrics");
  }
  if (job.eval.patience && !job.data.has_eval()) {
    refuse(eval->at("patience"), "needs evaluation data, and the job has none");
  }
}

void name_layers_of(Value& owner) {
  Value* layers = owner.find("layers");
  if (layers == nullptr) return;
  if (layers->type == Value::Type::table && layers->find("type") != nullptr) {
    *layers = {.type = Value::Type::list, .items = {*layers}, .key = layers->key};
    layers->origin = layers->items.front().origin;
  }

  std::set<std::string> taken;
  for (const Value& layer : layers->items) taken.insert(layer.name().value_or(""));
  std::map<std::string, int> counts;
  for (Value& layer : layers->items) {
    const Value* type = layer.find("type");
    if (type == nullptr || type->text.empty() || layer.find("name") != nullptr) continue;
    Value name{.type = Value::Type::text, .origin = layer.origin};
    do {
      name.text = fmt::format("{}_{}", type->text, ++counts[type->text]);
    } while (!taken.insert(name.text).second);
    layer.set("name", std::move(name));
  }
}

}  // namespace

void name_layers(Value& root) {
  Value* model = root.find("model");
  if (model == nullptr) return;
  name_layers_of(*model);
  if (Value* blocks = model->find("blocks")) std::ranges::for_each(blocks->items, name_layers_of);
}

void check_sources(const Value& root, const Job& job) {
  const Value& data = root.at("data");
  check_source(data.at("train"), feature_names(job));
  if (!job.data.eval.empty()) check_source(data.at("eval"), feature_names(job));
}

void resolve_references(const Value& root, Job& job) {
  check_sources(root, job);
  resolve_model(root.at("model"), feature_names(job), job);
  resolve_detectors(root.at("model"), job);
  suit_layers(root, job);
  resolve_window(root, job);
  resolve_eval(root, job);
}

std::set<std::string> ancestors_of(const ModelSpec& model, const std::string& layer) {
  std::set<std::string> names{layer};
  for (const LayerSpec& earlier : std::views::reverse(model.layers)) {
    if (names.contains(earlier.name)) names.insert(earlier.inputs.begin(), earlier.inputs.end());
  }
  return names;
}

}  // namespace holdfast
