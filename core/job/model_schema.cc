#include "core/job/model_schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/job/json_text.h"
#include "core/job/optimizer_schema.h"
#include "core/job/ranges.h"

namespace holdfast {
namespace {

using form::Choice;
using form::Flag;
using form::ListOf;
using form::Name;
using form::TableOf;
using form::Whole;

// In the order of the enumerators and alternatives in model_spec.h.
constexpr auto kLayerTypes =
    words("dense", "activation", "dropout", "flatten", "concat", "add", "embedding", "linear", "fm",
          "cross", "dot_interaction", "reshape", "lstm", "gru", "layer_norm", "batch_norm",
          "rescale", "conv2d", "depthwise_conv2d", "max_pool2d", "average_pool2d",
          "global_average_pool", "upsample2d", "augment", "ssd", "custom");
constexpr auto kActivations = words("linear", "relu", "leaky_relu", "elu", "selu", "gelu", "silu",
                                    "sigmoid", "tanh", "softplus", "softmax");
constexpr auto kInitializers =
    words("glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "zeros");
constexpr auto kLosses =
    words("softmax_cross_entropy", "sigmoid_cross_entropy", "mean_squared_error", "ssd", "custom",
          "mean_absolute_error", "huber");
constexpr auto kReductions = words("sum_over_batch_size", "mean_with_sample_weight");
constexpr auto kMetrics = words("accuracy", "mse", "mae", "auc", "log_loss", "precision", "recall",
                                "calibration", "map50", "map", "rmse", "f1", "pr_auc", "top_k");
constexpr auto kCombiners = words("mean", "sum", "signed_mean");
static_assert(kLayerTypes.size() == std::variant_size_v<decltype(LayerSpec::kind)>);

struct ActivationForm : Choice {
  constexpr ActivationForm() : Choice{kActivations} {}

  void read(const Value& value, Activation& field) const {
    field = value.text == "swish" ? Activation::silu : static_cast<Activation>(index_of(value));
  }
};

/// One number for both axes, or a list of two.
struct PairForm {
  Whole each;

  void read(const Value& value, Pair& field) const {
    const std::span<const Value> items = form::elements(value);
    if (items.size() != 1 && items.size() != 2)
      refuse_as_not(value, "a number, or [height, width]");
    each.read(items.front(), field[0]);
    each.read(items.back(), field[1]);
  }
  static Value write(Pair field) {
    return {.type = Value::Type::list, .items = {Whole::write(field[0]), Whole::write(field[1])}};
  }
};

constexpr PairForm kExtents{{.least = 1, .most = 8192}};

/// "valid", "same", a number, [height, width], or [[top, bottom], [left, right]].
struct PaddingForm {
  static constexpr auto kNames = words("valid", "same");
  static constexpr PairForm kMargins{{.least = 0, .most = 8192}};

  static void read(const Value& value, Padding& field) {
    if (value.type == Value::Type::text) return Choice{kNames}.read(value, field.type);
    const std::span<const Value> axes = form::elements(value);
    if (axes.size() != 1 && axes.size() != 2) {
      refuse_as_not(value, R"("valid", "same", a number or [[top, bottom], [left, right]])");
    }
    Pair vertical{};
    Pair horizontal{};
    kMargins.read(axes.front(), vertical);
    kMargins.read(axes.back(), horizontal);
    field = {Padding::Type::given, {vertical[0], horizontal[0]}, {vertical[1], horizontal[1]}};
  }
  static Value write(const Padding& field) {
    if (field.type != Padding::Type::given) return Choice{kNames}.write(field.type);
    return {.type = Value::Type::list,
            .items = {PairForm::write({field.before[0], field.after[0]}),
                      PairForm::write({field.before[1], field.after[1]})}};
  }
};

/// Any table, which is kept as JSON.
struct OptionsForm {
  static void read(const Value& value, std::string& field) {
    if (value.type != Value::Type::table) refuse_as_not(value, "a table");
    field = format_json(value);
  }
  static Value write(std::string_view field) { return parse_json(field, "options"); }
};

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
    for (const auto& [name, weight] : field) table.set(name, form::Real::write(weight));
    return table;
  }
};

void describe_custom(Table& table, CustomSpec& custom) {
  table.required("class", custom.name, Name{});
  table.optional("options", custom.options, OptionsForm{});
}

void describe_policy(Table& table, RowPolicy& policy) {
  constexpr Whole kCount{.least = 1, .most = 1U << 30U};
  table.optional("min_count", policy.min_count, kCount);
  table.optional("expire_after_steps", policy.expire_after_steps, kCount);
}

/// The keys of each type of layer.
struct DescribeLayerKind {
  void operator()(Table& table, DenseSpec& dense) const {
    table.required("units", dense.units, kSize);
    table.optional("activation", dense.activation, ActivationForm{});
    table.optional("use_bias", dense.use_bias, Flag{});
    table.optional("kernel_initializer", dense.kernel_initializer, Choice{kInitializers});
    own_optimizer(table);
  }
  void operator()(Table& table, ActivationSpec& layer) const {
    table.required("activation", layer.activation, ActivationForm{});
  }
  void operator()(Table& table, DropoutSpec& dropout) const {
    table.required("rate", dropout.rate, kBelowOne);
  }
  void operator()(Table& table, EmbeddingSpec& embedding) const {
    table.rare("table", embedding.table, Name{});
    if (embedding.table.empty()) {
      table.required("dim", embedding.dim, kSize);
    } else {
      table.optional("dim", embedding.dim, kSize);
    }
    table.optional("combiner", embedding.combiner, Choice{kCombiners});
    table.only_if(embedding.table.empty(), "a layer that uses another's table", [&] {
      table.optional("init_range", embedding.init_range, kNotNegative);
      describe_policy(table, embedding.policy);
      own_optimizer(table);
    });
  }
  void operator()(Table& table, LinearSpec& linear) const {
    table.optional("units", linear.units, kSize);
    table.optional("use_bias", linear.use_bias, Flag{});
    describe_policy(table, linear.policy);
    own_optimizer(table);
  }
  void operator()(Table& table, CrossSpec& cross) const {
    table.optional("depth", cross.depth, Whole{.least = 1, .most = 64});
    table.optional("rank", cross.rank, kSize);
    own_optimizer(table);
  }
  void operator()(Table& table, ReshapeSpec& reshape) const {
    table.required("shape", reshape.shape, ListOf<Whole>{kSize});
  }
  void operator()(Table& table, RecurrentSpec& recurrent) const {
    table.required("units", recurrent.units, kSize);
    table.optional("return_sequences", recurrent.return_sequences, Flag{});
    own_optimizer(table);
  }
  void operator()(Table& table, LayerNormSpec& norm) const {
    table.optional("epsilon", norm.epsilon, kPositive);
    own_optimizer(table);
  }
  void operator()(Table& table, BatchNormSpec& norm) const {
    table.optional("momentum", norm.momentum, kFraction);
    table.optional("momentum_warmup", norm.momentum_warmup, Flag{});
    table.optional("epsilon", norm.epsilon, kPositive);
    own_optimizer(table);
  }
  void operator()(Table& table, RescaleSpec& rescale) const {
    table.optional("mean", rescale.mean, ListOf<form::Real>{{.least = -1e30, .most = 1e30}});
    table.optional("std", rescale.std, ListOf<form::Real>{kPositive});
  }
  void operator()(Table& table, Conv2dSpec& conv) const {
    table.required("filters", conv.filters, kSize);
    convolution(table, conv);
  }
  void operator()(Table& table, DepthwiseConv2dSpec& conv) const {
    table.optional("depth_multiplier", conv.depth_multiplier, kSize);
    convolution(table, conv);
  }
  void operator()(Table& table, Sliding& pool) const {
    if (table.lacks("pool_size")) pool.size = {2, 2};
    table.optional("pool_size", pool.size, kExtents);
    if (table.lacks("strides")) pool.strides = pool.size;
    table.optional("strides", pool.strides, kExtents);
    table.optional("padding", pool.padding, PaddingForm{});
  }
  void operator()(Table& table, Upsample2dSpec& upsample) const {
    table.optional("size", upsample.size, kExtents);
  }
  void operator()(Table& table, AugmentSpec& augment) const {
    table.optional("flip_horizontal", augment.flip_horizontal, Flag{});
    table.optional("flip_vertical", augment.flip_vertical, Flag{});
    table.optional("translate", augment.translate, kFraction);
    table.optional("zoom", augment.zoom, kBelowOne);
    table.optional("rotate", augment.rotate, form::Real{.least = 0, .most = 180});
    table.optional("brightness", augment.brightness, kFraction);
    table.optional("contrast", augment.contrast, kFraction);
  }
  void operator()(Table& table, SsdSpec& ssd) const {
    using Reals = ListOf<form::Real>;
    table.optional("classes", ssd.classes, Whole{.least = 1, .most = kMaxBoxClasses});
    table.optional("sizes", ssd.sizes, ListOf<Reals>{{{.least = 0.001, .most = 4}}});
    table.optional("aspect_ratios", ssd.aspect_ratios, Reals{{.least = 0.01, .most = 100}});
    table.optional("kernel_size", ssd.kernel_size, Whole{.least = 1, .most = 15});
    table.optional("min_score", ssd.min_score, kFraction);
    table.optional("nms_overlap", ssd.nms_overlap, kFraction);
    table.optional("max_boxes", ssd.max_boxes, Whole{.least = 1, .most = 10'000});
    own_optimizer(table);
  }
  void operator()(Table& table, CustomSpec& custom) const {
    describe_custom(table, custom);
    own_optimizer(table);
  }
  template <class Kind>
    requires std::is_empty_v<Kind>
  void operator()(Table& /*table*/, Kind& /*kind*/) const {}

  void convolution(Table& table, ConvolutionSpec& conv) const {
    table.required("kernel_size", conv.sliding.size, kExtents);
    table.optional("strides", conv.sliding.strides, kExtents);
    table.optional("padding", conv.sliding.padding, PaddingForm{});
    table.optional("dilation_rate", conv.dilation, kExtents);
    table.optional("activation", conv.activation, ActivationForm{});
    table.optional("use_bias", conv.use_bias, Flag{});
    table.optional("kernel_initializer", conv.kernel_initializer, Choice{kInitializers});
    own_optimizer(table);
  }
  void own_optimizer(Table& table) const {
    table.optional("optimizer", optimizer, TableOf<OptimizerSpec>{describe_layer_optimizer});
  }

  std::optional<OptimizerSpec>& optimizer;
};

void describe_layer(Table& table, LayerSpec& layer) {
  table.one_of(layer.kind, kLayerTypes, "a layer", DescribeLayerKind{layer.optimizer});
  table.optional("name", layer.name, Name{});
  table.optional("input", layer.inputs, ListOf<Name>{});
  table.rare("frozen", layer.frozen, Flag{});
}

void describe_loss(Table& table, LossSpec& loss) {
  table.required("type", loss.type, Choice{kLosses});
  table.optional("input", loss.input, Name{});
  table.required("target", loss.target, Name{});
  // A number weighs the loss among the others, and a feature weighs each example.
  const Value* weight = table.given("weight");
  if (weight != nullptr && weight->is_number()) {
    table.optional("weight", loss.factor, kNotNegative);
  } else {
    table.rare("weight", loss.weight, Name{});
    table.rare("factor", loss.factor, kNotNegative, loss.factor == 1);
  }
  table.only_if(!loss.weight.empty(), "a loss whose weight is not a feature",
                [&] { table.optional("reduction", loss.reduction, Choice{kReductions}); });
  table.rare("class_weights", loss.class_weights, ClassWeightsForm{});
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
  std::vector<LossSpec> losses = all_losses(model);
  table.required("loss", losses, LossesForm{});
  if (losses.empty()) refuse(*table.given("loss"), "is empty");
  model.loss = losses.front();
  model.other_losses.assign(losses.begin() + 1, losses.end());
  table.optional("l2", model.l2, kNotNegative);
  table.optional("metrics", model.metrics, ListOf<Choice>{{kMetrics}});
  table.rare("positive", model.positive, ClassNameForm{});
  table.rare("top_k", model.top_k, kSize, model.top_k == ModelSpec{}.top_k);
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
    const bool moves_values = std::holds_alternative<FlattenSpec>(layer.kind) ||
                              std::holds_alternative<ReshapeSpec>(layer.kind) ||
                              std::holds_alternative<ConcatSpec>(layer.kind);
    if (moves_values && targets.contains(layer.name)) {
      targets.insert(layer.inputs.begin(), layer.inputs.end());
    }
  }
  return targets.contains(feature);
}

std::uint32_t most_default_slices(const Job& job) {
  const bool has_batch_norm = std::ranges::any_of(job.model.layers, [](const LayerSpec& layer) {
    return std::holds_alternative<BatchNormSpec>(layer.kind) && !layer.frozen;
  });
  const bool is_bound = has_batch_norm && job.train.mode == Mode::sync && job.first_format > 1;
  return is_bound ? std::max(job.train.batch_size / kSliceForBatchNorm, 1U) : job.train.batch_size;
}

bool is_layer_type(std::string_view name) { return std::ranges::count(kLayerTypes, name) > 0; }

std::string_view type_name(const LayerSpec& layer) { return kLayerTypes[layer.kind.index()]; }

std::string_view name_of(Metric metric) { return kMetrics[static_cast<std::size_t>(metric)]; }

}  // namespace holdfast
