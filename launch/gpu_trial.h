#pragma once

#include <span>
#include <string>
#include <vector>

#include "compute/cuda/gpus.h"
#include "core/job/job.h"

// A driver, a library or a card can be wrong in ways that no call reports. So `train.device =
// "auto"` takes a GPU only once it has computed a few of the job's examples as the CPU does.

namespace holdfast {

/// The command of this program that runs one trial.
inline constexpr std::string_view kGpuTrialCommand = "gpu-trial";

/// Tries each GPU in a child process, all at once, for `cluster.stuck_seconds` at most. The job has
/// been through `survey_data`. Returns why each GPU is unfit, or an empty text for one that is fit.
std::vector<std::string> try_gpus(const Job& job, std::span<const Gpu> gpus);

/// Runs one trial in the child process. Returns its exit status.
int run_gpu_trial();

}  // namespace holdfast
