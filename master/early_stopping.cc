#include "master/early_stopping.h"

#include <cmath>

namespace holdfast {

bool is_better(Goal goal, double score, double other, double margin) {
  if (std::isnan(other)) return !std::isnan(score);
  if (goal == Goal::approach_one) return std::abs(other - 1) - std::abs(score - 1) > margin;
  return (goal == Goal::minimize ? other - score : score - other) > margin;
}

Limit next_evaluation(const EvalSpec& spec, Step steps, std::uint64_t epochs) {
  const auto next = [](std::uint64_t done, std::uint64_t every) {
    return ((done / every) + 1) * every;
  };
  if (spec.every_epochs) return {.epochs = next(epochs, *spec.every_epochs)};
  return {.steps = next(steps, spec.every_steps.value())};
}

Limit early_stop(const EvalSpec& spec, Goal goal, std::span<const EvalPoint> points) {
  if (!spec.patience) return {};
  double best = std::nan("");
  std::uint32_t strikes = 0;
  for (const EvalPoint& point : points) {
    if (is_better(goal, point.score, best, spec.min_delta)) {
      best = point.score;
      strikes = 0;
    } else if (++strikes == *spec.patience) {
      return next_evaluation(spec, point.step, point.epochs);
    }
  }
  return {};
}

}  // namespace holdfast
