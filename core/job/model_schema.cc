#include "core/job/model_schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/job/job_limits.h"
#include "core/job/json_text.h"
#include "core/job/layer_schema.h"
#include "core/job/ranges.h"

namespace holdfast {
namespace {

using form::Choice;
using form::Flag;
using form::ListOf;
using form::Name;
using form::TableOf;

// In the order of the enumerators in model_spec.h.
constexpr auto kLosses =
    words("softmax_cross_entropy", "sigmoid_cross_entropy", "mean_squared_error", "ssd", "custom",
          "mean_absolute_error", "huber");
constexpr auto kReductions = words("sum_over_batch_size", "mean_with_sample_weight");
constexpr auto kMetrics = words("accuracy", "mse", "mae", "auc", "log_loss", "precision", "recall",
                                "calibration", "map50", "map", "rmse", "f1", "pr_auc", "top_k");

/// A class's name, which needs no quotes if it is a whole number or a truth value.
struct ClassNameForm : Name {
  static void read(const Value& value, std::string& field) {
    if (value.type == Value::Type::integer || value.type == Value::Type::flag) {
      field = value.spelling.value_or(format_json(value));
    } else {
      Name::read(value, field);
    }
  }
};

struct ClassWeightsForm {
  static void read(const Value& value, std::map<std::string, double>& field) {
    if (value.type != Value::Type::table) {
      refuse_as_not(value, "a table of classes and their weights, as { fraud = 20 }");
    }
    for (const Value& item : value.items) kNotNegative.read(item, field[item.key]);
  }
  static Value write(const std::map<std::string, double>& field) {
    Value table{.type = Value::Type::table};
    for (const auto& [name, weight] : field)
      table.items.emplace_back(form::Real::write(weight)).key = name;
    return table;
  }
};

void describe_loss(Table& table, LossSpec& loss) {
  table.required("type", loss.type, Choice{kLosses});
  table.optional("input", loss.input, Name{});
  table.required("target", loss.target, Name{});
  // A number weighs the loss among the others, and a feature weighs each example.
  const Value* weight = table.given("weight");
  if (weight != nullptr && weight->is_number()) {
    table.optional("weight", loss.factor, kNotNegative);
  } else {
    table.omit_if_default("weight", loss.weight, Name{});
    table.omit_if_default("factor", loss.factor, kNotNegative, loss.factor == 1);
  }
  table.only_if(!loss.weight.empty(), "a loss whose weight is not a feature",
                [&] { table.optional("reduction", loss.reduction, Choice{kReductions}); });
  table.omit_if_default("class_weights", loss.class_weights, ClassWeightsForm{});
  table.optional("predict", loss.predict, Flag{});
  table.only_if(loss.type == LossType::huber, "a loss that is not huber",
                [&] { table.optional("delta", loss.delta, kPositive); });
  table.only_if(loss.type == LossType::ssd, "a loss that is not ssd", [&] {
    table.optional("match_overlap", loss.ssd.match_overlap,
                   form::Real{.least = 0, .most = 1, .open_below = true});
    table.optional("negatives_per_positive", loss.ssd.negatives_per_positive, kPositive);
    table.optional("box_weight", loss.ssd.box_weight, kNotNegative);
  });
  table.only_if(loss.type == LossType::custom, "a loss that is not custom",
                [&] { describe_custom(table, loss.custom); });
}

/// One loss, or a list of them.
struct LossesForm : ListOf<TableOf<LossSpec>> {
  constexpr LossesForm() : ListOf<TableOf<LossSpec>>{{describe_loss}} {}

  Value write(const std::vector<LossSpec>& losses) const {
    return losses.size() == 1 ? form.write(losses.front()) : ListOf::write(losses);
  }
};

}  // namespace

void describe_model_keys(Table& table, ModelSpec& model) {
  table.required("layers", model.layers, ListOf<TableOf<LayerSpec>>{{describe_layer}});
  if (const Value* layers = table.given("layers");
      layers != nullptr && model.layers.size() > kMaxLayers) {
    refuse(*layers, "has more than " + counted(kMaxLayers, "layer"));
  }
  std::vector<LossSpec> losses = all_losses(model);
  table.required("loss", losses, LossesForm{});
  if (losses.empty()) refuse(*table.given("loss"), "is empty");
  if (losses.size() > kMaxLosses)
    refuse(*table.given("loss"), "has more than " + with_commas(kMaxLosses) + " losses");
  model.loss = losses.front();
  model.other_losses.assign(losses.begin() + 1, losses.end());
  table.optional("l2", model.l2, kNotNegative);
  table.optional("metrics", model.metrics, ListOf<Choice>{{kMetrics}});
  table.omit_if_default("positive", model.positive, ClassNameForm{});
  table.omit_if_default("top_k", model.top_k, kSize, model.top_k == ModelSpec{}.top_k);
  table.optional("outputs", model.outputs, ListOf<Name>{});
}

std::vector<LossSpec> all_losses(const ModelSpec& model) {
  std::vector<LossSpec> losses{model.loss};
  losses.insert(losses.end(), model.other_losses.begin(), model.other_losses.end());
  return losses;
}

std::string head_name(const ModelSpec& model, std::size_t loss) {
  const std::vector<LossSpec> losses = all_losses(model);
  const std::string& input = losses.at(loss).input;
  const bool is_taken =
      std::ranges::count(std::span(losses).first(loss), input, &LossSpec::input) > 0;
  return is_taken ? fmt::format("{}_{}", input, loss + 1) : input;
}

bool is_probability_target(const ModelSpec& model, std::string_view feature) {
  std::set<std::string, std::less<>> targets;
  for (const LossSpec& loss : all_losses(model)) {
    if (loss.type == LossType::sigmoid_cross_entropy ||
        loss.type == LossType::softmax_cross_entropy) {
      targets.insert(loss.target);
    }
  }
  for (std::size_t place = model.layers.size(); place-- > 0;) {
    const LayerSpec& layer = model.layers[place];
    if (layer.type().only_moves_values() && targets.contains(layer.name)) {
      targets.insert(layer.inputs.begin(), layer.inputs.end());
    }
  }
  return targets.contains(feature);
}

std::uint32_t most_default_slices(const Job& job) {
  // Another provider's model may have a batch norm, which cannot take one example.
  if (!job.provider.empty()) return std::max(job.train.batch_size / 2, 1U);
  const bool has_batch_norm = std::ranges::any_of(job.model.layers, [](const LayerSpec& layer) {
    return std::holds_alternative<BatchNormSpec>(layer.kind) && !layer.frozen;
  });
  const bool is_bound = has_batch_norm && job.train.mode == Mode::sync && job.first_format > 1;
  return is_bound ? std::max(job.train.batch_size / kSliceForBatchNorm, 1U) : job.train.batch_size;
}

std::string_view name_of(Metric metric) { return kMetrics[static_cast<std::size_t>(metric)]; }

}  // namespace holdfast
