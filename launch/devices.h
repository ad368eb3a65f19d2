#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "job/cluster_spec.h"

namespace holdfast {

struct TrainSpec;

/// What one supervisor's workers compute on. It is decided once, so that a worker whose GPU has
/// failed does not come back on the CPU, and round differently.
struct DevicePlan {
  /// The names of the host's GPUs, by ordinal; none for the CPU.
  std::vector<std::string> gpus;
  /// A worker's index plus this is its rank among those of its host.
  std::int64_t rank_shift = 0;
  /// How many servers share the host's cores, as far as the supervisor knows.
  std::uint32_t host_servers = 0;
  /// What was chosen, for the user. It may be empty.
  std::string note;

  /// The ordinal of a replica's GPU, if it has one. Workers share when they are too many.
  std::optional<std::uint32_t> gpu_of(ReplicaName name) const;
  /// All that decides how the replica rounds: "avx2/AVX2", or "avx2/AVX2 and NVIDIA H100".
  std::string processor_of(ReplicaName name) const;
};

/// For a host with these `tasks`. Throws InputError if it has a worker and lacks what `train` asks
/// for.
DevicePlan plan_devices(const TrainSpec& train, std::span<const Task> tasks);

/// The `rank_shift` of a supervisor with these tasks of its own, by what its launcher says.
std::int64_t local_rank_shift(std::span<const Task> tasks);

}  // namespace holdfast
