#pragma once

#include "checkpoint/manifest.h"

namespace holdfast {

/// Throws InputError if a job, whose data has been surveyed, would be evaluated on rows that its
/// `init.from` was trained on, as far as what is stored with that can tell. It blocks.
void require_unseen_evaluation(const Recipe& recipe, const RowSketch& eval_rows);

}  // namespace holdfast
