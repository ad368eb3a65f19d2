#include "core/job/optimizer_schema.h"

#include "core/job/optimizer_types.h"
#include "core/job/ranges.h"

namespace holdfast {
namespace {

using form::Choice;
using form::Flag;
using form::Real;
using form::TableOf;

// In the order of the enumerators in optimizer_spec.h.
constexpr auto kSchedules = words("constant", "exponential", "cosine");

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

struct OptimizerTypeForm {
  std::vector<std::string_view> names;

  OptimizerTypeForm() {
    for (const OptimizerType* type : optimizer_types()) names.push_back(type->name());
  }
  void read(const Value& value, OptimizerSpec::Type& field) const {
    Choice{names}.read(value, field);
  }
  Value write(OptimizerSpec::Type field) const { return Choice{names}.write(field); }
};

void describe_rates(Table& table, OptimizerSpec& optimizer) {
  if (table.given("type") != nullptr) optimizer_type(optimizer.type).set_defaults(optimizer);
  table.optional("learning_rate", optimizer.learning_rate, RateForm{});
  table.optional("weight_decay", optimizer.weight_decay, kNotNegative);
}

/// The keys of the optimizer's own type. Those of the other types are refused as not applying.
void describe_rule(Table& table, OptimizerSpec& optimizer) {
  const OptimizerType& own = optimizer_type(optimizer.type);
  const std::string subject = "an optimizer of type " + std::string(own.name());
  for (const OptimizerType* type : optimizer_types()) {
    table.only_if(type == &own, subject, [&] { type->describe(table, optimizer); });
  }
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
  table.optional("type", optimizer.type, OptimizerTypeForm());
  describe_rates(table, optimizer);
  describe_clipping(table, optimizer);
  describe_rule(table, optimizer);
}

void describe_layer_optimizer(Table& table, OptimizerSpec& optimizer) {
  // A default type would be mistaken for the job's.
  table.required("type", optimizer.type, OptimizerTypeForm());
  describe_rates(table, optimizer);
  table.only_if(false, "a layer's optimizer: the job's clips the whole gradient",
                [&] { describe_clipping(table, optimizer); });
  describe_rule(table, optimizer);
}

}  // namespace holdfast
