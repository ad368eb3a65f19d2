#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "core/base/ids.h"
#include "core/job/job.h"
#include "core/math/vector_math.h"
#include "core/params/layout.h"
#include "core/params/progress.h"
#include "core/params/torch_rule.h"

namespace holdfast {

/// The most floats of state that any optimizer keeps for a weight.
inline constexpr std::size_t kMaxSlots = 3;

/// The rate of the update that turns version `version` into the next.
double learning_rate_at(const ScheduleSpec& schedule, Step version);

/// Where in its schedules a job's version 0 stands.
inline Step schedule_start(const Job& job) {
  return job.init.continue_schedule ? job.init.earlier_steps : 0;
}

/// A run of the flat parameter vector. `offset` and the common length of the spans are multiples of
/// kTensorAlignment.
struct UpdateRange {
  std::size_t offset = 0;
  /// Summed over the step's examples.
  std::span<const float> gradient;
  std::span<const float> weights;
  /// Gets the next version. The old one stays readable.
  std::span<float> next_weights;
  /// `slot_count()` runs of state, updated in place.
  std::span<const std::span<float>> slots;
};

/// One of a job's optimizers, as the rule for each update.
class ScheduledRule {
 public:
  /// `own` is a layer's optimizer, if it has one.
  ScheduledRule(const Job& job, const std::optional<OptimizerSpec>& own, bool is_regularized);

  /// Sets the rule up for the update of `version`, whose examples weigh `weight` in all.
  void prepare(Step version, double weight);
  const UpdateRule& rule() const { return rule_; }
  /// The initial value of the rule's v. Its m starts at zero.
  float first_v() const;
  /// The initial m of a weight that was trained elsewhere. It is zero unless the rule computes
  /// weights from m, as FTRL does.
  float m_keeping(float weight) const;

 private:
  OptimizerSpec spec_;
  Step earlier_steps_;
  Step schedule_start_;
  UpdateRule rule_;
};

/// Updates the flat vector in one pass: by PyTorch's rules if the layout has torch groups, and
/// otherwise by Keras's, with the L2 penalty's gradient. A weight's next value does not depend on
/// how the vector is cut into ranges. It leaves a ProvidedOptimizer's tensors as they are.
class Optimizer {
 public:
  Optimizer(const Job& job, const ParameterLayout& layout);

  /// The floats of state for each weight: as many as the tensor that needs most.
  std::size_t slot_count() const { return slot_count_; }
  /// The floats of all state: the slots, or a provided optimizer's.
  std::size_t state_floats() const {
    return (slot_count_ * segments_.back().end) + provided_floats_;
  }
  /// With a provided optimizer, how many tensors the layout has; otherwise 0.
  std::size_t provided_tensors() const { return is_provided_ ? segments_.size() : 0; }
  /// Writes version 0 of one slot's state, from `offset` on.
  void start(std::size_t slot, std::size_t offset, std::span<float> state) const;

  /// Sets `apply` up for the update that `advance` took from `before` to `after`, whose examples
  /// weigh `weight` in all.
  void prepare(const Progress& before, const Progress& after, double weight);
  /// The spans are in the memory of `math`. Several threads may apply disjoint ranges at once,
  /// between calls of `prepare`.
  void apply(const UpdateRange& range, VectorMath& math = *host_math()) const;

 private:
  /// A tensor and the gap after it.
  struct Segment {
    std::size_t end = 0;
    /// The state that it keeps, in the first slots: m, then v, then extra.
    UpdateTraits state{};
    float first_m = 0;
    float first_v = 0;
    std::variant<ScheduledRule, TorchRule> source;
  };

  /// Calls `visit(segment, done, count)` for the segments that `size` floats at `offset` meet.
  template <class Visit>
  void for_each_segment(std::size_t offset, std::size_t size, const Visit& visit) const;

  std::vector<Segment> segments_;
  std::size_t slot_count_ = 0;
  bool is_provided_;
  std::size_t provided_floats_;
};

/// Updates the table rows that an update touches, by Keras's rules or by PyTorch's. Other rows and
/// their state do not change.
class RowOptimizer {
 public:
  RowOptimizer(const Job& job, const TableLayout& table);

  /// The floats of a row with its state.
  std::size_t stride() const { return v_offset_ + v_count_; }
  /// Writes the state of a new row.
  void start(std::span<float> row) const;
  /// Writes the state of a row whose weights were trained elsewhere.
  void start_warm(std::span<float> row) const;

  void prepare(Step version, double weight);
  /// Updates each row that is not null, in place. `gradient_sums` has an equal part for each row.
  void apply(std::span<const float> gradient_sums, std::span<float* const> rows) const {
    update_rows(rule_, gradient_sums, rows);
  }

 private:
  ScheduledRule schedule_;
  /// Set if the table has PyTorch's rule.
  std::optional<OptimizerSpec> torch_spec_;
  UpdateRule rule_;
  std::size_t width_;
  std::size_t v_offset_;
  std::size_t v_count_;
};

}  // namespace holdfast
