#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "core/base/ids.h"
#include "core/job/job.h"
#include "core/protocol/plan.h"
#include "fault/record.h"

namespace holdfast {

/// Whether `score` beats `other` by more than `margin`. Any number beats NaN.
bool is_better(Goal goal, double score, double other, double margin = 0);

/// The next evaluation by steps or epochs, after `steps` and `epochs`.
Limit next_evaluation(const EvalSpec& spec, Step steps, std::uint64_t epochs);

/// Where training ends, if `eval.patience` has run out. That is at the evaluation after the
/// deciding one: training waits there for the decision, so the result does not depend on how fast
/// the evaluator is.
Limit early_stop(const EvalSpec& spec, Goal goal, std::span<const EvalPoint> points);

}  // namespace holdfast
