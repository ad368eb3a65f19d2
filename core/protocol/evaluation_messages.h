#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/buffer.h"
#include "core/base/ids.h"
#include "core/provider/provider.h"

namespace holdfast {

struct EvaluationTask {
  /// Tasks of one run have the same weights.
  std::uint64_t run = 0;
  /// Nothing for all parts.
  std::optional<std::uint32_t> part;
  /// A merge reads no data, and makes scores from the parts' sums, which are the request's payload.
  /// The master cannot do that, since it does not know the model.
  bool is_merge = false;

  bool operator==(const EvaluationTask&) const = default;
};

/// To a worker or an evaluator. It replaces any request that has not been begun.
struct Evaluate {
  EvaluationTask task;
  /// Nothing for an export.
  std::optional<Step> checkpoint;
  /// The export to evaluate is best/.
  bool is_of_best = false;
  /// 0 for no limit.
  std::uint64_t max_examples = 0;
  /// The examples are this segment's, and not the evaluation data. `checkpoint` may then be 0.
  std::optional<Segment> segment;
};

using PartSums = std::vector<std::vector<std::byte>>;

/// The payload of a merge.
Payload pack_sums(const PartSums& sums);
/// Throws Error unless `pack_sums` made the payload.
PartSums unpack_sums(const Payload& payload);

/// What a finished task has made. It may be large, so it is sent once for each request.
struct EvalOutput {
  /// Only a task of one part has sums, since those of all parts might not fit a message.
  EvalResult result;
  /// Empty for a task of one part.
  std::vector<Score> scores;
  /// Only from a task that includes the first part.
  std::vector<EvalImage> images;
};

/// The task that a replica began last.
struct EvaluationReport {
  EvaluationTask task;
  bool is_done = false;
  /// How many examples the task has evaluated so far.
  std::uint64_t examples = 0;
  std::optional<EvalOutput> output;
  std::string error;
  /// The error is that the checkpoint is damaged.
  bool found_damage = false;
};

}  // namespace holdfast
