#pragma once

#include <string>
#include <string_view>

#include "checkpoint/saved_weights.h"
#include "core/job/job.h"
#include "core/storage/model_directory.h"

namespace holdfast {

struct TrainedModel {
  Job job;
  SavedWeights weights;
  /// Where the weights were found.
  std::string origin;
};

/// `weights` is "final", "best" or "step-N". The directory may also be an export by itself. It must
/// outlive the result. Tables are read into memory up to `held_bytes`. Throws InputError.
TrainedModel load_model(const ModelDirectory& store, std::string_view weights,
                        std::uint64_t held_bytes = RowBounds().held);

}  // namespace holdfast
