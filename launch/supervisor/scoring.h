#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "checkpoint/manifest.h"
#include "core/provider/provider.h"
#include "fault/record.h"
#include "report/console.h"

// Which of an earlier run's scores are still valid for a job, and what replaces the others.

namespace holdfast {

/// Drops the history's scores if they do not compare with those of `recipe`. best/ stays, to be
/// evaluated again.
void adopt_basis(const Recipe& recipe, EvalHistory& eval_history);

/// Forgets the evaluations after `step`. With early stopping that goes for best/ too, which would
/// otherwise become the export: the best of the `published` checkpoints before it takes its place.
void go_back_to(Step step, const Recipe& recipe, const std::set<Step>& published,
                EvalHistory& eval_history);

/// Whether `result`, of a run of `last`, has the scores that `recipe` asks for.
bool has_scores_for(const Recipe& recipe, const std::optional<Recipe>& last, const Result& result);

void forget_scores(Result& result);

/// Evaluates a finished job's export and best/ in this process, and stores `result` with those
/// scores. Throws Error, and ends the process if nothing moves for `cluster.wait_seconds`.
void score_again(Store& store, const Recipe& recipe, const Provider& provider, Result& result,
                 Console& console);

}  // namespace holdfast
