#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/base/ids.h"
#include "core/base/omissions.h"
#include "core/provider/eval_image.h"
#include "core/provider/score.h"
#include "model/metrics/head_sums.h"

namespace holdfast {

/// Every evaluation cuts its data into this many lanes, whoever does it, because the other examples
/// in a batch decide how an answer is rounded. A bounded one draws on them in turn, so that data
/// sorted by label is still sampled fairly.
inline constexpr std::uint32_t kEvaluationParts = 16;

struct EvaluationTask {
  /// Tasks of one sitting have the same weights.
  std::uint64_t run = 0;
  /// Nothing for all parts.
  std::optional<std::uint32_t> part;

  bool operator==(const EvaluationTask&) const = default;
};

/// To a worker or an evaluator. It replaces any request that has not been begun.
struct Evaluate {
  EvaluationTask task;
  /// Nothing for an export.
  std::optional<Step> checkpoint;
  /// That export is best/.
  bool is_of_best = false;
  /// 0 for no limit.
  std::uint64_t max_examples = 0;
};

/// A finished task has one of the two.
struct ScoresOrSums {
  /// Of one part, for each head.
  std::vector<HeadSums> sums;
  /// Of all the parts, whose sums might not fit a message.
  std::vector<Score> scores;

  bool empty() const { return sums.empty() && scores.empty(); }
};

/// The loss and the metrics over some examples.
struct EvalResult {
  std::uint64_t examples = 0;
  ScoresOrSums findings;
  Omissions omitted;
  /// Names the last damaged record.
  std::string damage;

  std::vector<std::pair<std::string, double>> scores() const { return values_of(findings.scores); }
};

/// The tally, with scores, of all the tasks of an evaluation in their order.
EvalResult combine(const Job& job, std::span<const EvalResult> parts);

/// The task that a replica began last.
struct EvaluationReport {
  EvaluationTask task;
  bool is_done = false;
  /// Until it is done, only the examples are counted.
  EvalResult tally;
  /// They come with the tally's findings, if the task has the first part.
  std::vector<EvalImage> eval_images;
  std::string error;
  /// The error is that the checkpoint is damaged.
  bool found_damage = false;
};

}  // namespace holdfast
