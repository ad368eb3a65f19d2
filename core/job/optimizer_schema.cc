#include "core/job/optimizer_schema.h"

#include "core/job/ranges.h"

namespace holdfast {
namespace {

using form::Choice;
using form::Flag;
using form::Real;
using form::TableOf;

// In the order of the enumerators in model_spec.h.
constexpr auto kSchedules = words("constant", "exponential", "cosine");
constexpr auto kOptimizers =
    words("sgd", "adam", "adamw", "adagrad", "rmsprop", "ftrl", "rowwise_adagrad");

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

void describe_rates(Table& table, OptimizerSpec& optimizer) {
  using enum OptimizerSpec::Type;
  if (table.given("type") != nullptr) {
    if (optimizer.type == sgd) optimizer.learning_rate.initial = 0.01;
    if (optimizer.type == adamw) optimizer.weight_decay = 0.004;
  }
  table.optional("learning_rate", optimizer.learning_rate, RateForm{});
  table.optional("weight_decay", optimizer.weight_decay, kNotNegative);
}

/// The keys that only some types have.
void describe_rule(Table& table, OptimizerSpec& optimizer) {
  using enum OptimizerSpec::Type;
  const OptimizerSpec::Type type = optimizer.type;
  const std::string subject = "an optimizer of type " + Choice{kOptimizers}.write(type).text;
  const auto key_if = [&](bool applies, std::string_view key, auto& field, const auto& form) {
    table.only_if(applies, subject, [&] { table.optional(key, field, form); });
  };
  key_if(type == sgd || type == rmsprop, "momentum", optimizer.momentum, kFraction);
  key_if(type == sgd, "nesterov", optimizer.nesterov, Flag{});
  key_if(type == adam || type == adamw, "beta_1", optimizer.beta_1, kBelowOne);
  key_if(type == adam || type == adamw, "beta_2", optimizer.beta_2, kBelowOne);
  key_if(type == rmsprop, "rho", optimizer.rho, kBelowOne);
  key_if(type != sgd && type != ftrl, "epsilon", optimizer.epsilon, kPositive);
  key_if(type == adagrad || type == rowwise_adagrad || type == ftrl, "initial_accumulator_value",
         optimizer.initial_accumulator_value, kNotNegative);
  key_if(type == ftrl, "l1", optimizer.l1, kNotNegative);
  key_if(type == ftrl, "l2", optimizer.l2, kNotNegative);
  key_if(type == ftrl, "l2_shrinkage", optimizer.l2_shrinkage, kNotNegative);
  key_if(type == ftrl, "beta", optimizer.beta, kNotNegative);
}

void describe_clipping(Table& table, OptimizerSpec& optimizer) {
  table.optional("clip_norm", optimizer.clip_norm, kPositive);
  table.optional("clip_value", optimizer.clip_value, kPositive);
  if (const Value* clip = table.given("clip_value"); clip != nullptr && optimizer.clip_norm) {
    refuse(*clip, "cannot be used together with clip_norm");
  }
}

}  // namespace

void describe_optimizer(Table& table, OptimizerSpec& optimizer) {
  table.optional("type", optimizer.type, Choice{kOptimizers});
  describe_rates(table, optimizer);
  describe_clipping(table, optimizer);
  describe_rule(table, optimizer);
}

void describe_layer_optimizer(Table& table, OptimizerSpec& optimizer) {
  // A default type would be mistaken for the job's.
  table.required("type", optimizer.type, Choice{kOptimizers});
  describe_rates(table, optimizer);
  table.only_if(false, "a layer's optimizer: the job's clips the whole gradient",
                [&] { describe_clipping(table, optimizer); });
  describe_rule(table, optimizer);
}

}  // namespace holdfast
