#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/batch.h"
#include "base/ids.h"
#include "model/score.h"
#include "protocol/illustration.h"

namespace holdfast {

/// A bounded evaluation draws on this many parts of the data in turn, so that data sorted by label
/// is still sampled fairly. It is fixed, because early stopping depends on the sample.
inline constexpr std::uint32_t kSampledParts = 16;

struct EvaluationTask {
  /// Tasks of one sitting have the same weights.
  std::uint64_t sitting = 0;
  /// Nothing for all parts.
  std::optional<std::uint32_t> part;

  bool operator==(const EvaluationTask&) const = default;
};

/// To a worker or an evaluator. It replaces any request that has not been begun.
struct Evaluate {
  EvaluationTask task;
  /// Nothing for the export.
  std::optional<Step> checkpoint;
  /// How many lanes the evaluation data is cut into.
  std::uint32_t parts = 1;
  /// 0 for no limit.
  std::uint64_t max_examples = 0;
};

/// The loss and the metrics over some examples.
struct Tally {
  std::uint64_t examples = 0;
  std::vector<Score> sums;
  Omissions omitted;
  /// Names the last damaged record.
  std::string damage;

  std::vector<std::pair<std::string, double>> scores() const;
};

/// The tally of all the examples of `parts`, which have the same metrics.
Tally combine(std::span<const Tally> parts);

/// The task that a replica began last.
struct EvaluationReport {
  EvaluationTask task;
  bool is_done = false;
  /// Until it is done, only the examples are counted.
  Tally tally;
  /// They come with the tally's sums, if the task has the first part.
  std::vector<Illustration> illustrations;
  std::string error;
  /// The error is that the checkpoint is damaged.
  bool found_damage = false;
};

}  // namespace holdfast
