#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "job/job.h"
#include "storage/model_directory.h"

namespace holdfast {

struct TrainedModel {
  Job job;
  std::vector<float> weights;
  /// Where the weights were found.
  std::string origin;
};

/// `weights` is "final", "best" or "step-N". Throws InputError.
TrainedModel load_model(const ModelDirectory& store, std::string_view weights);

}  // namespace holdfast
