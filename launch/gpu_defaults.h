#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "launch/launchers/launchers.h"

// A job's defaults suit CPUs. These change what it leaves open to suit GPUs, and do nothing if
// there are none.

namespace holdfast {

/// A slice for each of the cluster's `gpus`, whatever the number of workers. A job that `model_dir`
/// holds keeps its slices, so that resuming on other GPUs gives the same bytes.
void slice_for_gpus(Job& job, std::uint32_t gpus, const std::optional<std::string>& model_dir);

/// Calls `slice_for_gpus`, and chooses all-reduce, which keeps the model on the GPUs, unless the
/// job has a use for servers.
void suit_gpus(Job& job, const ClusterFlags& flags, std::uint32_t gpus,
               const std::optional<std::string>& model_dir);

/// Calls `suit_gpus` for a job of this host alone, and gives it a worker for each GPU.
void suit_local_gpus(Job& job, ClusterFlags& flags, std::uint32_t gpus,
                     const std::optional<std::string>& model_dir);

}  // namespace holdfast
