#include "launch/host_job.h"

#include <algorithm>

#include "launch/gpu_defaults.h"
#include "launch/launchers/mpirun.h"
#include "launch/launchers/numbered_task.h"
#include "launch/launchers/strategy_choice.h"
#include "launch/platforms/platform.h"
#include "launch/supervisor/host.h"

namespace holdfast {
namespace {

std::uint32_t count_of(const GpuCensus& census) {
  return static_cast<std::uint32_t>(census.gpus.size());
}

HostJob check_for(Job job, const ClusterFlags& flags, const std::optional<std::string>& model_dir,
                  const GpuCensus& census, bool tries_gpus) {
  ClusterSpec spec = settle_local_job(job, flags, model_dir, census);
  const Needs needs{.splits = splits_read_by(spec.tasks),
                    .replicas = spec,
                    .model_dir = model_dir,
                    .gpus = census,
                    .gpu_tasks = tries_gpus ? spec.tasks : std::vector<Task>()};
  return {check_job(std::move(job), needs), std::move(spec)};
}

}  // namespace

ClusterSpec settle_local_job(Job& job, ClusterFlags flags,
                             const std::optional<std::string>& model_dir, const GpuCensus& census) {
  suit_local_gpus(job, flags, count_of(census), model_dir);
  return settle_cluster(job, flags, "", usable_cores(), own_host());
}

HostJob check_local_job(const Job& job, const ClusterFlags& flags,
                        const std::optional<std::string>& model_dir) {
  const GpuCensus census = flags.role ? GpuCensus{} : gpus_for(job);
  HostJob first = check_for(job, flags, model_dir, census, /*tries_gpus=*/true);
  if (first.checked.gpus.gpus == census.gpus) return first;
  return check_for(job, flags, model_dir, first.checked.gpus, /*tries_gpus=*/false);
}

ClusterSpec settle_configured_job(Job& job, const ClusterFlags& flags, std::string_view tf_config,
                                  const std::optional<std::string>& model_dir) {
  ClusterSpec spec = settle_cluster(job, flags, tf_config, usable_cores(), own_host());
  if (job.train.device == DeviceChoice::cuda) slice_for_gpus(job, spec.workers, model_dir);
  return spec;
}

ClusterSpec settle_numbered_job(Job& job, ClusterFlags flags, const TaskNumber& own,
                                const std::string& model_dir, const GpuCensus& census) {
  // A task may be shown all of its host's GPUs, or only its own.
  if (const std::uint32_t gpus = count_of(census); gpus > 0) {
    suit_gpus(job, flags, std::max(own.hosts * gpus, own.tasks), model_dir);
    if (own.fills_host && !flags.workers) {
      flags.workers = std::min(gpus, (job.train.slices + own.tasks - 1) / own.tasks);
    }
  }
  settle_strategy(job, flags.servers, false);
  return numbered_cluster(job, flags, own, usable_cores(), own_host());
}

std::uint32_t likely_slices(Job job, const ClusterFlags& flags, const std::string& model_dir,
                            const GpuCensus& census) {
  if (const auto [text, config] = described_cluster(); config.cluster) {
    settle_configured_job(job, flags, text, model_dir);
  } else if (can_start_mpi()) {
    slice_for_gpus(job, std::max(count_of(census), ranks_started()), model_dir);
  } else {
    settle_numbered_job(job, flags, numbered_task(flags).value_or(TaskNumber()), model_dir, census);
  }
  return job.train.slices;
}

}  // namespace holdfast
