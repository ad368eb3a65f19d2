#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compute/cuda/gpus.h"
#include "core/job/cluster_spec.h"
#include "launch/supervisor/device_plan.h"

namespace holdfast {

struct Job;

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
