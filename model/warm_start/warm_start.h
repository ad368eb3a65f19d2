#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/manifest.h"

// `init.from`: a job that starts from another's model. What it takes is copied into its own
// directory as the checkpoint of step 0, so that the other directory may go. These functions block.

namespace holdfast {

/// Of the checkpoint of step 0. The names of its row files end in it too.
inline constexpr std::string_view kOriginShardName = "shard-0.bin";

/// What `init.from` holds cannot be used.
class BadWarmStart : public InputError {
 public:
  using InputError::InputError;
};

/// Completes `job.init`, and takes over the scaling and the classes that go with the weights: from
/// `model_dir` if the job has begun there, and otherwise from `init.from`. Returns lines that say
/// what is taken and what is not. `has_data` says that this host can read the job's data. Throws
/// InputError.
std::vector<std::string> inherit(Job& job, const std::optional<std::string>& model_dir,
                                 bool has_data);

/// Reads all that a job which `inherit` has completed would take. Throws BadWarmStart.
void verify_warm_start(const Job& job);

/// Writes what step 1 needs in the directory of a job that `inherit` has completed: its frozen
/// tensors, and with `init.from` the checkpoint of step 0, unless that is there already. Throws
/// Error.
void write_origin(Store& store, const Recipe& recipe);

}  // namespace holdfast
