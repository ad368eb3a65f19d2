#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/provider/provider.h"
#include "data/dataset.h"
#include "model/unknown_ids.h"

namespace holdfast {

/// Evaluates the job's model on `data`. With `unknown_ids` the weights must be saved ones. Both it
/// and `job` must outlive the evaluator.
std::unique_ptr<PartEvaluator> make_part_evaluator(const Job& job, std::unique_ptr<Dataset> data,
                                                   UnknownIdCounter* unknown_ids = nullptr);

/// As Provider::score, for sums from `make_part_evaluator`.
std::vector<Score> score_sums(const Job& job, std::span<const std::vector<std::byte>> sums);

}  // namespace holdfast
