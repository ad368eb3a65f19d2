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
  /// What was opened: "final", "best" or "step-N".
  std::string name;
};

/// The directory has a model that only its own code can run.
class NotBuiltIn : public InputError {
 public:
  using InputError::InputError;
};

/// Whether "final" stands for the newest checkpoint here: the job follows its data, and has not
/// finished. Throws Error.
bool has_no_final_model(const Store& store);

/// The export in `folder`, which may be empty. Throws as `open_model` does.
TrainedModel open_export(const ModelDirectory& store, std::string_view folder);

/// The model of a checkpoint, whose files are not opened yet. Throws as `open_model` does.
TrainedModel model_of(const Store& store, const Manifest& manifest);

/// `weights` is "final", "best" or "step-N". The directory may also be an export by itself. It must
/// outlive the result. Throws InputError, also for a model that is not built in.
TrainedModel open_model(const ModelDirectory& store, std::string_view weights, const Log& warn);

/// Reads the weights, with tables up to `held_bytes`. Throws InputError.
LoadedWeights load_weights(const TrainedModel& model, std::uint64_t held_bytes = RowBounds().held);

}  // namespace holdfast
