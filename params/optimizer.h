#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/ids.h"
#include "compute/cpu/update.h"
#include "job/job.h"
#include "model/parameters.h"

namespace holdfast {

/// The most floats of state that any optimizer keeps for a weight.
inline constexpr std::size_t kMaxSlots = 2;

/// The rate of the update that turns version `version` into the next.
double learning_rate_at(const ScheduleSpec& schedule, Step version);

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

/// Keras's update rules, with the L2 penalty's gradient, in one pass. A weight's next value does
/// not depend on how the vector is cut into ranges. It keeps no state, so any thread may use it.
class Optimizer {
 public:
  /// What all the ranges of one update share.
  struct Coefficients {
    float gradient_scale = 0;
    float learning_rate = 0;
    /// The rate after Adam's bias correction.
    float corrected_rate = 0;
  };

  Optimizer(const OptimizerSpec& spec, double l2, const ParameterLayout& layout);

  std::size_t slot_count() const;
  /// The value of a slot's state in version 0.
  float initial_state(std::size_t slot) const;

  /// For the update of `version`, whose examples weigh `weight` in all.
  Coefficients coefficients(Step version, double weight) const;
  void apply(const Coefficients& coefficients, const UpdateRange& range) const;

 private:
  /// Neighbouring tensors with one L2 penalty. It begins where the one before it ends.
  struct Stretch {
    std::size_t end = 0;
    float penalty = 0;
  };

  OptimizerSpec spec_;
  /// What no step changes.
  UpdateRule rule_;
  std::vector<Stretch> stretches_;
};

}  // namespace holdfast
