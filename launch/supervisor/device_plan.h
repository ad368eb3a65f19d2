#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compute/cuda/gpus.h"
#include "core/base/ids.h"

namespace holdfast {

/// What one supervisor's workers compute on. It is decided once, so that a worker whose GPU has
/// failed does not come back on the CPU, and round differently.
struct DevicePlan {
  /// None for the CPU.
  std::vector<Gpu> gpus;
  /// A worker's index plus this is its rank among those of its host.
  std::int64_t rank_shift = 0;
  /// How many workers and servers share the host's cores, as far as the supervisor knows.
  std::uint32_t host_workers = 0;
  std::uint32_t host_servers = 0;

  /// Workers share GPUs when there are more workers than GPUs.
  std::optional<Gpu> gpu_of(ReplicaName name) const {
    if (gpus.empty() || name.role != Role::worker) return std::nullopt;
    return gpus[static_cast<std::size_t>(name.index + rank_shift) % gpus.size()];
  }
};

}  // namespace holdfast
