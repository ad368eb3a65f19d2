#pragma once

#include <string_view>

#include "core/job/job.h"

// The keys and words of `[model]`.

namespace holdfast {

class Table;

void describe_model_keys(Table& table, ModelSpec& model);

/// As in the job file: "accuracy".
std::string_view name_of(Metric metric);

/// `model.loss`, followed by `model.other_losses`.
std::vector<LossSpec> all_losses(const ModelSpec& model);

/// The name that tells one loss's scores and predictions from the others': its input's name,
/// followed by its own number if an earlier loss has the same input.
std::string head_name(const ModelSpec& model, std::size_t loss);

/// Whether a cross-entropy takes the feature's values as its target, directly or through layers
/// that only move them.
bool is_probability_target(const ModelSpec& model, std::string_view feature);

/// A slice of this many examples is large enough for any batch_norm layer.
inline constexpr std::uint32_t kSliceForBatchNorm = 8;

/// The most slices that a default may give the job.
std::uint32_t most_default_slices(const Job& job);

}  // namespace holdfast
