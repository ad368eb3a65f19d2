#pragma once

#include <memory>
#include <optional>

#include "core/provider/provider.h"
#include "model/model.h"

namespace holdfast {

/// The job file's layers, on the job file's data. `job` has been through `survey_data`.
/// Slices are computed on `gpu` if there is one, and evaluations on the CPU.
std::unique_ptr<Provider> make_builtin_provider(Job job, std::optional<ModelGpu> gpu = {});

}  // namespace holdfast
