#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compute/cuda/gpus.h"
#include "core/job/cluster_spec.h"

namespace holdfast {

struct Job;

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

  /// Workers share when they are too many.
  std::optional<Gpu> gpu_of(ReplicaName name) const;
  /// All that decides how the replica rounds: "avx2/AVX2", or "avx2/AVX2 and NVIDIA H100".
  std::string processor_of(ReplicaName name) const;
};

/// The GPUs of this host that `train.device` lets the job use. It ends the process if the driver
/// does not answer within `cluster.wait_seconds`.
GpuCensus gpus_for(const Job& job);

/// Throws InputError if a worker could not compute as the job asks, on these GPUs or without any.
void require_device(const Job& job, const GpuCensus& census);

/// For `train.device = "auto"`: tries the GPUs that the workers among `tasks` would take. If one
/// fails, `census` keeps only those that have passed. The job has been through `survey_data`.
void drop_unfit_gpus(const Job& job, std::span<const Task> tasks, GpuCensus& census);

/// What a job of so many `workers` computes on, and why not on more, for the user. It may be empty.
std::string describe_devices(const Job& job, const GpuCensus& census, std::uint32_t workers);

/// The `rank_shift` of a supervisor with these tasks of its own, by what its launcher says.
std::int64_t local_rank_shift(std::span<const Task> tasks);

}  // namespace holdfast
