#include "launch/gpu_defaults.h"

#include <algorithm>

#include "core/job/model_schema.h"
#include "launch/launchers/strategy_choice.h"
#include "launch/stored_job.h"

namespace holdfast {

void slice_for_gpus(Job& job, std::uint32_t gpus, const std::optional<std::string>& model_dir) {
  if (gpus == 0 || !job.has_default_slices) return;
  const std::optional<Job> stored = model_dir ? stored_job(*model_dir, job.cluster) : std::nullopt;
  job.train.slices = std::min(stored ? stored->train.slices : gpus, most_default_slices(job));
}

void suit_gpus(Job& job, const ClusterFlags& flags, std::uint32_t gpus,
               const std::optional<std::string>& model_dir) {
  slice_for_gpus(job, gpus, model_dir);
  if (gpus > 0 && !has_tables(job)) settle_strategy(job, flags.servers, /*prefers_allreduce=*/true);
}

void suit_local_gpus(Job& job, ClusterFlags& flags, std::uint32_t gpus,
                     const std::optional<std::string>& model_dir) {
  suit_gpus(job, flags, gpus, model_dir);
  if (gpus > 0 && !flags.workers) flags.workers = std::min(gpus, job.train.slices);
}

}  // namespace holdfast
