#include "params/optimizer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace holdfast {
namespace {

UpdateRule::Kind kind_of(const OptimizerSpec& spec) {
  using Kind = UpdateRule::Kind;
  using Type = OptimizerSpec::Type;
  switch (spec.type) {
    case Type::sgd:
      if (spec.momentum == 0) return Kind::sgd;
      return spec.nesterov ? Kind::nesterov : Kind::momentum;
    case Type::adagrad:
      return Kind::adagrad;
    case Type::rmsprop:
      return spec.momentum == 0 ? Kind::rmsprop : Kind::rmsprop_momentum;
    case Type::ftrl:
    case Type::rowwise_adagrad:
      throw InputError("this type of optimizer cannot be used yet");
    case Type::adam:
    case Type::adamw:
      break;
  }
  return Kind::adam;
}

UpdateRule rule_of(const OptimizerSpec& spec) {
  const UpdateRule::Kind kind = kind_of(spec);
  const double square_decay = kind == UpdateRule::Kind::adam ? spec.beta_2 : spec.rho;
  return {.kind = kind,
          .momentum = static_cast<float>(spec.momentum),
          .mean_gain = static_cast<float>(1 - spec.beta_1),
          .square_gain = static_cast<float>(1 - square_decay),
          .epsilon = static_cast<float>(spec.epsilon)};
}

/// The share of the initial rate that is left `steps` after the warm-up.
double decay_after(const ScheduleSpec& schedule, Step steps) {
  switch (schedule.type) {
    case ScheduleSpec::Type::exponential: {
      const double periods = static_cast<double>(steps) / static_cast<double>(schedule.every_steps);
      return std::pow(schedule.factor, schedule.staircase ? std::floor(periods) : periods);
    }
    case ScheduleSpec::Type::cosine: {
      const double done = static_cast<double>(std::min(steps, schedule.decay_steps)) /
                          static_cast<double>(schedule.decay_steps);
      return std::lerp(schedule.alpha, 1.0, (1 + std::cos(std::numbers::pi * done)) / 2);
    }
    case ScheduleSpec::Type::constant:
      break;
  }
  return 1;
}

}  // namespace

double learning_rate_at(const ScheduleSpec& schedule, Step version) {
  if (version < schedule.warmup_steps) {
    return schedule.initial * static_cast<double>(version) /
           static_cast<double>(schedule.warmup_steps);
  }
  return schedule.initial * decay_after(schedule, version - schedule.warmup_steps);
}

Optimizer::Optimizer(const OptimizerSpec& spec, double l2, const ParameterLayout& layout)
    : spec_(spec), rule_(rule_of(spec)), stretches_{{.end = layout.size}} {
  for (const Parameter& tensor : layout.tensors) {
    // Keras's penalty is l2·Σw², with no half.
    const float penalty = tensor.regularized ? static_cast<float>(2 * l2) : 0;
    if (penalty == stretches_.back().penalty) continue;
    stretches_.back().end = tensor.offset;
    stretches_.push_back({.end = layout.size, .penalty = penalty});
  }
}

std::size_t Optimizer::slot_count() const {
  return (rule_.uses_m() ? 1U : 0U) + (rule_.uses_v() ? 1U : 0U);
}

float Optimizer::initial_state(std::size_t slot) const {
  expect(slot < slot_count(), "the optimizer has this slot");
  return rule_.kind == UpdateRule::Kind::adagrad
             ? static_cast<float>(spec_.initial_accumulator_value)
             : 0;
}

Optimizer::Coefficients Optimizer::coefficients(Step version, double weight) const {
  const double rate = learning_rate_at(spec_.learning_rate, version);
  double correction = 1;
  if (rule_.kind == UpdateRule::Kind::adam) {
    const auto step = static_cast<double>(version + 1);
    correction = std::sqrt(1 - std::pow(spec_.beta_2, step)) / (1 - std::pow(spec_.beta_1, step));
  }
  return {.gradient_scale = weight > 0 ? static_cast<float>(1 / weight) : 0,
          .learning_rate = static_cast<float>(rate),
          .corrected_rate = static_cast<float>(rate * correction)};
}

void Optimizer::apply(const Coefficients& coefficients, const UpdateRange& range) const {
  const std::size_t size = range.weights.size();
  expect(range.offset + size <= stretches_.back().end, "a range lies within the parameters");
  expect(range.slots.size() == slot_count(), "a range has the optimizer's slots");
  expect(range.gradient.size() == size && range.next_weights.size() == size &&
             std::ranges::all_of(range.slots, [&](auto slot) { return slot.size() == size; }),
         "a range's spans have one length");

  UpdateRule rule = rule_;
  rule.gradient_scale = coefficients.gradient_scale;
  rule.rate = coefficients.corrected_rate;
  rule.shrink = static_cast<float>(spec_.weight_decay) * coefficients.learning_rate;

  auto stretch = std::ranges::upper_bound(stretches_, range.offset, {}, &Stretch::end);
  for (std::size_t done = 0; done < size; ++stretch) {
    const std::size_t count = std::min(stretch->end - range.offset, size) - done;
    UpdateRuns runs{.gradient_sum = range.gradient.subspan(done, count),
                    .weights = range.weights.subspan(done, count),
                    .next_weights = range.next_weights.subspan(done, count)};
    if (rule.uses_m()) runs.m = range.slots.front().subspan(done, count);
    if (rule.uses_v()) runs.v = range.slots.back().subspan(done, count);
    rule.penalty = stretch->penalty;
    update_weights(rule, runs);
    done += count;
  }
}

}  // namespace holdfast
