#pragma once

#include <optional>

#include "checkpoint/warm_start_source.h"

namespace holdfast {

/// Opens the job's `init.from`, with its tensors as Keras would have them, whoever wrote the file.
/// Throws as `open_warm_start` does.
WarmStartSource open_source_of(const Job& job);

/// A job with the features and the layers of the weights, unless they are a bare file.
std::optional<Job> job_of(const WarmStartSource& source);

}  // namespace holdfast
