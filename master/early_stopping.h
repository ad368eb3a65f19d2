#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "core/base/ids.h"
#include "core/job/job.h"
#include "core/protocol/plan.h"
#include "fault/record.h"

namespace holdfast {

/// Whether `score` beats `other` by more than `margin`. Any number beats one that is not.
bool is_better(Goal goal, double score, double other, double margin = 0);

/// The next evaluation by steps or epochs, after so many of each.
Limit next_evaluation(const EvalSpec& spec, Step steps, std::uint64_t epochs);

/// Where training ends, if patience has run out. That is at the evaluation
/// after the deciding one: training has had until then to wait for the verdict, so the result does
/// not depend on how fast the evaluator is.
Limit early_stop(const EvalSpec& spec, Goal goal, std::span<const EvalPoint> points);

}  // namespace holdfast
