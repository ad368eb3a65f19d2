#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/manifest.h"

namespace holdfast {

// `init.from` for the built-in provider: which of another job's state and features this one may
// take. These functions block.

/// Completes `job.init`, and takes over the scaling and the classes that go with the weights: from
/// `model_dir` if the job has begun there, and otherwise from `init.from`. Returns lines that say
/// what is taken and what is not. `has_data` says that this host can read the job's data. Throws
/// InputError.
std::vector<std::string> inherit(Job& job, const std::optional<std::string>& model_dir,
                                 bool has_data);

/// Reads all that a job which `inherit` has completed would take. Throws BadWarmStart.
void verify_warm_start(const Job& job);

/// Writes what step 1 needs in the directory of a job that `inherit` has completed: its frozen
/// tensors, and with `init.from` the checkpoint of step 0. Throws Error.
void write_origin(Store& store, const Recipe& recipe);

}  // namespace holdfast
