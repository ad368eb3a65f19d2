#include "job/schema.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <limits>

#include "job/data_schema.h"
#include "job/ranges.h"

namespace holdfast {
namespace {

using form::Choice;
using form::Flag;
using form::ListOf;
using form::Name;
using form::Real;
using form::TableOf;
using form::Whole;

// In the order of the enumerators and alternatives in job.h.
constexpr auto kLayerTypes = words("dense", "activation", "dropout", "flatten", "concat", "add");
constexpr auto kActivations = words("linear", "relu", "leaky_relu", "elu", "selu", "gelu", "silu",
                                    "sigmoid", "tanh", "softplus", "softmax");
constexpr auto kInitializers =
    words("glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "zeros");
constexpr auto kLosses =
    words("softmax_cross_entropy", "sigmoid_cross_entropy", "mean_squared_error");
constexpr auto kMetrics = words("accuracy", "mse", "mae");
constexpr auto kSchedules = words("constant", "exponential", "cosine");
constexpr auto kOptimizers = words("sgd", "adam", "adamw", "adagrad", "rmsprop");
constexpr auto kModes = words("sync", "async");
constexpr auto kOutOfTime = words("stop", "finish");
constexpr auto kTransports = words("auto", "tcp");

constexpr std::uint64_t kMaxSlices = 4096;

struct ActivationForm : Choice {
  constexpr ActivationForm() : Choice{kActivations} {}

  void read(const Value& value, Activation& field) const {
    field = value.text == "swish" ? Activation::silu : static_cast<Activation>(index_of(value));
  }
};

/// The keys of each type of layer.
struct DescribeKind {
  void operator()(Table& table, DenseSpec& dense) const {
    table.required("units", dense.units, kSize);
    table.optional("activation", dense.activation, ActivationForm{});
    table.optional("use_bias", dense.use_bias, Flag{});
    table.optional("kernel_initializer", dense.kernel_initializer, Choice{kInitializers});
  }
  void operator()(Table& table, ActivationSpec& layer) const {
    table.required("activation", layer.activation, ActivationForm{});
  }
  void operator()(Table& table, DropoutSpec& dropout) const {
    table.required("rate", dropout.rate, kBelowOne);
  }
  template <class Kind>
    requires std::is_empty_v<Kind>
  void operator()(Table& /*table*/, Kind& /*kind*/) const {}
};

void describe_layer(Table& table, LayerSpec& layer) {
  table.one_of(layer.kind, kLayerTypes, "a layer", DescribeKind{});
  table.optional("name", layer.name, Name{});
  table.optional("input", layer.inputs, ListOf<Name>{});
}

void describe_loss(Table& table, LossSpec& loss) {
  table.required("type", loss.type, Choice{kLosses});
  table.optional("input", loss.input, Name{});
  table.required("target", loss.target, Name{});
  table.rare("weight", loss.weight, Name{});
}

void describe_model(Table& table, ModelSpec& model) {
  table.required("layers", model.layers, ListOf<TableOf<LayerSpec>>{{describe_layer}});
  table.required("loss", model.loss, TableOf<LossSpec>{describe_loss});
  table.optional("l2", model.l2, kNotNegative);
  table.optional("metrics", model.metrics, ListOf<Choice>{{kMetrics}});
  table.optional("outputs", model.outputs, ListOf<Name>{});
}

void describe_schedule(Table& table, ScheduleSpec& schedule) {
  using enum ScheduleSpec::Type;
  table.optional("type", schedule.type, Choice{kSchedules});
  table.optional("initial", schedule.initial, kPositive);
  table.optional("warmup_steps", schedule.warmup_steps, kStepsOrNone);
  const std::string subject = "a schedule of type " + Choice{kSchedules}.write(schedule.type).text;
  table.only_if(schedule.type == exponential, subject, [&] {
    table.required("every_steps", schedule.every_steps, kSteps);
    table.required("factor", schedule.factor, Real{.least = 0, .most = 1, .open_below = true});
    table.optional("staircase", schedule.staircase, Flag{});
  });
  table.only_if(schedule.type == cosine, subject, [&] {
    table.required("decay_steps", schedule.decay_steps, kSteps);
    table.optional("alpha", schedule.alpha, kFraction);
  });
}

/// A schedule, or a number for a constant one.
struct RateForm : TableOf<ScheduleSpec> {
  constexpr RateForm() : TableOf<ScheduleSpec>{describe_schedule} {}

  void read(const Value& value, ScheduleSpec& field) const {
    if (value.type == Value::Type::table) {
      TableOf<ScheduleSpec>::read(value, field);
    } else {
      kPositive.read(value, field.initial);
    }
  }
};

void describe_optimizer(Table& table, OptimizerSpec& optimizer) {
  using enum OptimizerSpec::Type;
  table.optional("type", optimizer.type, Choice{kOptimizers});
  const OptimizerSpec::Type type = optimizer.type;
  if (table.given("type") != nullptr) {
    if (type == sgd) optimizer.learning_rate.initial = 0.01;
    if (type == adamw) optimizer.weight_decay = 0.004;
  }
  table.optional("learning_rate", optimizer.learning_rate, RateForm{});
  table.optional("weight_decay", optimizer.weight_decay, kNotNegative);
  table.optional("clip_norm", optimizer.clip_norm, kPositive);
  table.optional("clip_value", optimizer.clip_value, kPositive);
  if (const Value* clip = table.given("clip_value"); clip != nullptr && optimizer.clip_norm) {
    refuse(*clip, "cannot be used together with clip_norm");
  }

  const std::string subject = "an optimizer of type " + Choice{kOptimizers}.write(type).text;
  const auto key_if = [&](bool applies, std::string_view key, auto& field, const auto& form) {
    table.only_if(applies, subject, [&] { table.optional(key, field, form); });
  };
  key_if(type == sgd || type == rmsprop, "momentum", optimizer.momentum, kFraction);
  key_if(type == sgd, "nesterov", optimizer.nesterov, Flag{});
  key_if(type == adam || type == adamw, "beta_1", optimizer.beta_1, kBelowOne);
  key_if(type == adam || type == adamw, "beta_2", optimizer.beta_2, kBelowOne);
  key_if(type == rmsprop, "rho", optimizer.rho, kBelowOne);
  key_if(type != sgd, "epsilon", optimizer.epsilon, kPositive);
  key_if(type == adagrad, "initial_accumulator_value", optimizer.initial_accumulator_value,
         kNotNegative);
}

/// The largest power of two that leaves 64 examples in a slice, from 2 to 16.
std::uint32_t default_slices(std::uint32_t batch_size) {
  return std::min(std::clamp(std::bit_floor(batch_size / 64), 2U, 16U), batch_size);
}

void describe_train(Table& table, TrainSpec& train) {
  table.optional("batch_size", train.batch_size, kSize);
  table.optional("slices", train.slices, Whole{.least = 1, .most = kMaxSlices});
  if (table.lacks("slices")) train.slices = default_slices(train.batch_size);
  if (table.given("slices") != nullptr && train.slices > train.batch_size) {
    refuse(*table.given("slices"),
           fmt::format("is {}, but a batch of {} (train.batch_size) cannot have more slices than "
                       "examples",
                       train.slices, train.batch_size));
  }
  table.optional("epochs", train.epochs, kSteps);
  table.optional("max_steps", train.max_steps, kSteps);
  table.optional("max_seconds", train.max_seconds, kSeconds);
  table.optional("on_max_seconds", train.on_max_seconds, Choice{kOutOfTime});
  table.optional("threads", train.threads, Whole{.least = 1, .most = 1024});
  table.optional("mode", train.mode, Choice{kModes});
  table.only_if(train.mode == Mode::async, R"(sync training: it needs train.mode = "async")",
                [&] { table.optional("max_staleness", train.max_staleness, kStepsOrNone); });
}

void describe_eval(Table& table, EvalSpec& eval) {
  table.optional("every_steps", eval.every_steps, kSteps);
  table.optional("every_seconds", eval.every_seconds, kSeconds);
  table.optional("max_examples", eval.max_examples, kStepsOrNone);
  table.optional("monitor", eval.monitor, Name{});
  table.only_if(eval.every_steps.has_value(), "a job without eval.every_steps", [&] {
    table.optional("patience", eval.patience, kSize);
    table.optional("min_delta", eval.min_delta, kNotNegative);
  });
}

void describe_checkpoint(Table& table, CheckpointSpec& checkpoint) {
  table.optional("every_seconds", checkpoint.every_seconds, kSeconds);
  table.optional("every_steps", checkpoint.every_steps, kSteps);
  if (checkpoint.every_steps && table.lacks("every_seconds")) checkpoint.every_seconds.reset();
  table.optional("keep", checkpoint.keep, Whole{.least = 1, .most = 1'000'000'000});
}

void describe_cluster(Table& table, ClusterOptions& cluster) {
  table.optional("transport", cluster.transport, Choice{kTransports});
  table.optional("encrypt", cluster.encrypt, Flag{});
  table.optional("ps_copies", cluster.ps_copies, Whole{.least = 1, .most = 2});
  table.optional("timeout_seconds", cluster.timeout_seconds, kSeconds);
  table.optional("stuck_seconds", cluster.stuck_seconds, kSeconds);
  table.optional("wait_seconds", cluster.wait_seconds, kSeconds);
  table.optional("max_restarts", cluster.max_restarts, Whole{.least = 0, .most = 1'000'000'000});
}

void describe_job(Table& table, Job& job) {
  table.optional("seed", job.seed,
                 Whole{.least = 0, .most = std::numeric_limits<std::uint64_t>::max()});
  table.required("data", job.data, TableOf<DataSpec>{describe_data});
  table.required("features", job.features, FeaturesForm{});
  table.required("model", job.model, TableOf<ModelSpec>{describe_model});
  table.optional("optimizer", job.optimizer, TableOf<OptimizerSpec>{describe_optimizer});
  table.optional("train", job.train, TableOf<TrainSpec>{describe_train});
  table.optional("eval", job.eval, TableOf<EvalSpec>{describe_eval});
  table.optional("checkpoint", job.checkpoint, TableOf<CheckpointSpec>{describe_checkpoint});
  table.optional("cluster", job.cluster, TableOf<ClusterOptions>{describe_cluster});
}

constexpr TableOf<Job> kJob{describe_job};

}  // namespace

Job read_keys(const Value& root) {
  Job job;
  kJob.read(root, job);
  if (!job.train.epochs && !job.train.max_steps) job.train.epochs = 1;
  return job;
}

Value write_keys(const Job& job) { return kJob.write(job); }

}  // namespace holdfast
