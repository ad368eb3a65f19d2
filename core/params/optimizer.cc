#include "core/params/optimizer.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <cmath>
#include <numbers>

#include <array>
#include <utility>
#include "core/base/error.h"
#include "core/job/optimizer_types.h"

namespace holdfast {
namespace {

std::size_t v_slot_of(const UpdateTraits& state) { return state.uses_m ? 1 : 0; }
std::size_t extra_slot_of(const UpdateTraits& state) {
  return v_slot_of(state) + (state.uses_v ? 1 : 0);
}
std::size_t slots_of(const UpdateTraits& state) {
  return extra_slot_of(state) + (state.uses_extra ? 1 : 0);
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
    case ScheduleSpec::Type::inverse_time:
      return std::max(schedule.alpha, static_cast<double>(schedule.decay_steps) /
                                          static_cast<double>(schedule.decay_steps + steps));
    case ScheduleSpec::Type::constant:
      break;
  }
  return 1;
}

/// PyTorch's form of one of Keras's rules, which has the same state.
UpdateRule in_torch_form(UpdateRule rule, const OptimizerSpec& spec) {
  using enum UpdateRule::Kind;
  constexpr std::array kPairs{std::pair(sgd, torch_sgd), std::pair(momentum, torch_momentum),
                              std::pair(nesterov, torch_nesterov),
                              // SparseAdam places epsilon as Keras does.
                              std::pair(adam, adam), std::pair(adagrad, torch_adagrad),
                              std::pair(rmsprop, torch_rmsprop),
                              std::pair(rmsprop_momentum, torch_rmsprop_momentum)};
  if (spec.type == OptimizerSpec::Type::adamw) return rule;
  for (const auto& [keras, torch] : kPairs) {
    if (rule.kind != keras) continue;
    rule.kind = torch;
    rule.square_decay = static_cast<float>(spec.rho);
    // Only AdamW's weight decay is decoupled there.
    rule.penalty = static_cast<float>(spec.weight_decay);
    rule.shrink = 0;
    break;
  }
  return rule;
}

}  // namespace

double learning_rate_at(const ScheduleSpec& schedule, Step version) {
  if (version < schedule.warmup_steps) {
    return schedule.initial * static_cast<double>(version) /
           static_cast<double>(schedule.warmup_steps);
  }
  return schedule.initial * decay_after(schedule, version - schedule.warmup_steps);
}

ScheduledRule::ScheduledRule(const Job& job, const std::optional<OptimizerSpec>& own,
                             bool is_regularized)
    : spec_(own.value_or(job.optimizer)),
      earlier_steps_(job.init.earlier_steps),
      schedule_start_(schedule_start(job)),
      rule_(optimizer_type(spec_.type).rule(spec_)) {
  // Keras's penalty is l2·Σw², with no half.
  if (is_regularized) rule_.penalty = static_cast<float>(2 * job.model.l2);
}

void ScheduledRule::prepare(Step version, double weight) {
  const Step done = earlier_steps_ + version;
  const double rate = learning_rate_at(spec_.learning_rate, schedule_start_ + version);
  const double correction = optimizer_type(spec_.type).rate_correction(spec_, done + 1);
  rule_.gradient_scale = weight > 0 ? static_cast<float>(1 / weight) : 0;
  rule_.rate = static_cast<float>(rate * correction);
  rule_.shrink = static_cast<float>(spec_.weight_decay) * static_cast<float>(rate);
}

float ScheduledRule::first_v() const {
  const bool accumulates = optimizer_type(spec_.type).accumulates();
  return accumulates ? static_cast<float>(spec_.initial_accumulator_value) : 0;
}

float ScheduledRule::m_keeping(float weight) const {
  return optimizer_type(spec_.type).warm_m(spec_, weight);
}

Optimizer::Optimizer(const Job& job, const ParameterLayout& layout)
    : is_provided_(layout.provided_optimizer.has_value()),
      provided_floats_(layout.provided_optimizer ? layout.provided_optimizer->state_floats() : 0) {
  const auto add_keras = [&](const ScheduledRule& rule) {
    segments_.push_back({layout.size, traits_of(rule.rule().kind), 0, rule.first_v(), rule});
  };
  for (const Parameter& tensor : layout.tensors) {
    if (!segments_.empty()) segments_.back().end = tensor.offset;
    if (layout.torch_groups.empty() && !is_provided_) {
      add_keras({job, tensor.optimizer, tensor.regularized});
    } else {
      const TorchRule rule(layout, segments_.size());
      segments_.push_back(
          {layout.size, traits_of(rule.full_kind()), rule.first_m(), rule.first_v(), rule});
    }
  }
  if (segments_.empty()) add_keras({job, std::nullopt, false});
  for (const Segment& segment : segments_) {
    slot_count_ = std::max(slot_count_, slots_of(segment.state));
  }
}

template <class Visit>
void Optimizer::for_each_segment(std::size_t offset, std::size_t size, const Visit& visit) const {
  expect(offset + size <= segments_.back().end, "a range lies within the parameters");
  auto segment = std::ranges::upper_bound(segments_, offset, {}, &Segment::end);
  for (std::size_t done = 0; done < size; ++segment) {
    const std::size_t count = std::min(segment->end - offset, size) - done;
    visit(*segment, done, count);
    done += count;
  }
}

void Optimizer::start(std::size_t slot, std::size_t offset, std::span<float> state) const {
  for_each_segment(offset, state.size(),
                   [&](const Segment& segment, std::size_t done, std::size_t count) {
                     float first = 0;
                     if (slot < v_slot_of(segment.state)) first = segment.first_m;
                     if (slot == v_slot_of(segment.state)) first = segment.first_v;
                     std::ranges::fill(state.subspan(done, count), first);
                   });
}

void Optimizer::prepare(const Progress& before, const Progress& after, double weight) {
  for (Segment& segment : segments_) {
    if (auto* const keras = std::get_if<ScheduledRule>(&segment.source)) {
      keras->prepare(before.step, weight);
    } else {
      std::get<TorchRule>(segment.source).prepare(before, after, weight);
    }
  }
}

void Optimizer::apply(const UpdateRange& range, VectorMath& math) const {
  const std::size_t size = range.weights.size();
  expect(range.slots.size() == slot_count(), "a range has the optimizer's slots");
  expect(range.gradient.size() == size && range.next_weights.size() == size &&
             std::ranges::all_of(range.slots, [&](auto slot) { return slot.size() == size; }),
         "a range's spans have one length");

  boost::container::small_vector<TensorUpdate, 4> tensors;
  for_each_segment(
      range.offset, size, [&](const Segment& segment, std::size_t done, std::size_t count) {
        UpdateRule rule =
            std::visit([](const auto& source) { return source.rule(); }, segment.source);
        rule.kind = traits_of(rule.kind).for_dense;
        const auto slot = [&](std::size_t index) {
          return range.slots[index].subspan(done, count);
        };
        UpdateRuns runs{.gradient_sum = range.gradient.subspan(done, count),
                        .weights = range.weights.subspan(done, count),
                        .next_weights = range.next_weights.subspan(done, count)};
        if (rule.uses_m()) runs.m = slot(0);
        if (rule.uses_v()) runs.v = slot(v_slot_of(segment.state));
        if (rule.uses_extra()) runs.extra = slot(extra_slot_of(segment.state));
        tensors.push_back({rule, runs});
      });
  math.update({tensors.data(), tensors.size()});
}

RowOptimizer::RowOptimizer(const Job& job, const TableLayout& table)
    : schedule_(job, table.optimizer, true),
      torch_spec_(table.has_torch_rule ? table.optimizer : std::nullopt),
      width_(table.width),
      v_offset_(width_ * (1 + v_slot_of(traits_of(schedule_.rule().kind)))),
      v_count_(schedule_.rule().uses_v() ? width_ : 0) {
  if (schedule_.rule().is_rowwise()) v_count_ = 1;
}

void RowOptimizer::prepare(Step version, double weight) {
  schedule_.prepare(version, weight);
  rule_ = torch_spec_ ? in_torch_form(schedule_.rule(), *torch_spec_) : schedule_.rule();
}

void RowOptimizer::start(std::span<float> row) const {
  std::ranges::fill(row.subspan(width_, v_offset_ - width_), 0.0F);
  std::ranges::fill(row.subspan(v_offset_), schedule_.first_v());
}

void RowOptimizer::start_warm(std::span<float> row) const {
  start(row);
  for (std::size_t m = width_; m < v_offset_; ++m) row[m] = schedule_.m_keeping(row[m - width_]);
}

}  // namespace holdfast
