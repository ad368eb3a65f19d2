#pragma once

#include <cstdint>
#include <optional>

#include "core/base/ids.h"

// A job's `[optimizer]`, or a layer's own, as plain values.

namespace holdfast {

struct ScheduleSpec {
  /// `inverse_time` is for moving averages, and no job file can name it.
  enum class Type : std::uint8_t { constant, exponential, cosine, inverse_time };

  Type type = Type::constant;
  double initial = 0;
  Step warmup_steps = 0;
  // Exponential.
  Step every_steps = 0;
  double factor = 1;
  bool staircase = false;
  // Cosine, and inverse time: max(alpha, decay_steps / (decay_steps + step)).
  Step decay_steps = 0;
  double alpha = 0;
};

struct OptimizerSpec {
  /// Each has a class in optimizer_types.cc. The numbers are stored, so a new one goes last.
  enum class Type : std::uint8_t { sgd, adam, adamw, adagrad, rmsprop, ftrl, rowwise_adagrad };

  Type type = Type::adam;
  ScheduleSpec learning_rate{.initial = 0.001};
  double momentum = 0;
  bool nesterov = false;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double rho = 0.9;
  double epsilon = 1e-7;
  double initial_accumulator_value = 0.1;
  double weight_decay = 0;
  // FTRL.
  double l1 = 0;
  double l2 = 0;
  double l2_shrinkage = 0;
  double beta = 0;
  // Only the job's optimizer has these two, since they act on a slice's whole gradient.
  std::optional<double> clip_norm;
  std::optional<double> clip_value;
};

}  // namespace holdfast
