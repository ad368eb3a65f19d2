#pragma once

#include <string>
#include <string_view>

#include "checkpoint/loaded_weights.h"
#include "core/base/log.h"
#include "core/job/job.h"
#include "core/storage/model_directory.h"

namespace holdfast {

struct TrainedModel {
  Job job;
  ParameterLayout layout;
  SavedWeights weights;
};

/// `weights` is "final", "best" or "step-N". The directory may also be an export by itself. It must
/// outlive the result. Throws InputError, also for a model that is not built in.
TrainedModel open_model(const ModelDirectory& store, std::string_view weights, const Log& warn);

/// Reads the weights, with tables up to `held_bytes`. Throws InputError.
LoadedWeights load_weights(const TrainedModel& model, std::uint64_t held_bytes = RowBounds().held);

}  // namespace holdfast
