#include "launch/gpu_defaults.h"

#include <algorithm>

#include "base/error.h"
#include "fault/manifest.h"
#include "launch/strategy.h"
#include "launch/vigil.h"
#include "report/files.h"
#include "storage/model_directory.h"
#include "storage/unavailable.h"

namespace holdfast {
namespace {

std::optional<std::uint32_t> stored_slices(const Job& job, const std::string& model_dir) {
  const Vigil vigil("the model directory " + model_dir, from_seconds(job.cluster.wait_seconds));
  try {
    const std::optional<std::string> text = open_model_directory(model_dir)->read_text(kRecipeFile);
    if (text) return recipe_from_json(*text, kRecipeFile).job.train.slices;
  } catch (const Unavailable&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;  // The checks say what is wrong with the directory.
  }
  return std::nullopt;
}

}  // namespace

void slice_for_gpus(Job& job, std::uint32_t gpus, const std::optional<std::string>& model_dir) {
  if (gpus == 0 || !job.has_default_slices) return;
  const std::optional<std::uint32_t> stored =
      model_dir ? stored_slices(job, *model_dir) : std::nullopt;
  job.train.slices = std::min(stored.value_or(gpus), job.train.batch_size);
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
