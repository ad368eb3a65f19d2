#include "job/model_schema.h"

#include "job/optimizer_schema.h"
#include "job/ranges.h"

namespace holdfast {
namespace {

using form::Choice;
using form::Flag;
using form::ListOf;
using form::Name;
using form::TableOf;
using form::Whole;

// In the order of the enumerators and alternatives in job.h.
constexpr auto kLayerTypes = words("dense", "activation", "dropout", "flatten", "concat", "add",
                                   "embedding", "linear", "fm", "cross", "dot_interaction");
constexpr auto kActivations = words("linear", "relu", "leaky_relu", "elu", "selu", "gelu", "silu",
                                    "sigmoid", "tanh", "softplus", "softmax");
constexpr auto kInitializers =
    words("glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "zeros");
constexpr auto kLosses =
    words("softmax_cross_entropy", "sigmoid_cross_entropy", "mean_squared_error");
constexpr auto kMetrics =
    words("accuracy", "mse", "mae", "auc", "log_loss", "precision", "recall", "calibration");
constexpr auto kCombiners = words("mean", "sum");
static_assert(kLayerTypes.size() == std::variant_size_v<decltype(LayerSpec::kind)>);

struct ActivationForm : Choice {
  constexpr ActivationForm() : Choice{kActivations} {}

  void read(const Value& value, Activation& field) const {
    field = value.text == "swish" ? Activation::silu : static_cast<Activation>(index_of(value));
  }
};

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
  template <class Kind>
    requires std::is_empty_v<Kind>
  void operator()(Table& /*table*/, Kind& /*kind*/) const {}

  void own_optimizer(Table& table) const {
    table.optional("optimizer", optimizer, TableOf<OptimizerSpec>{describe_layer_optimizer});
  }

  std::optional<OptimizerSpec>& optimizer;
};

void describe_layer(Table& table, LayerSpec& layer) {
  table.one_of(layer.kind, kLayerTypes, "a layer", DescribeLayerKind{layer.optimizer});
  table.optional("name", layer.name, Name{});
  table.optional("input", layer.inputs, ListOf<Name>{});
}

void describe_loss(Table& table, LossSpec& loss) {
  table.required("type", loss.type, Choice{kLosses});
  table.optional("input", loss.input, Name{});
  table.required("target", loss.target, Name{});
  table.rare("weight", loss.weight, Name{});
}

}  // namespace

void describe_model_keys(Table& table, ModelSpec& model) {
  table.required("layers", model.layers, ListOf<TableOf<LayerSpec>>{{describe_layer}});
  table.required("loss", model.loss, TableOf<LossSpec>{describe_loss});
  table.optional("l2", model.l2, kNotNegative);
  table.optional("metrics", model.metrics, ListOf<Choice>{{kMetrics}});
  table.optional("outputs", model.outputs, ListOf<Name>{});
}

std::string_view type_name(const LayerSpec& layer) { return kLayerTypes[layer.kind.index()]; }

std::string_view name_of(Metric metric) { return kMetrics[static_cast<std::size_t>(metric)]; }

}  // namespace holdfast
