#include "launch/stored_job.h"

#include <vector>

#include "checkpoint/catalogue.h"
#include "checkpoint/manifest.h"
#include "core/base/error.h"
#include "core/job/job_file.h"
#include "core/storage/file_names.h"
#include "core/storage/model_directory.h"
#include "core/storage/unavailable.h"
#include "launch/supervisor/startup_watchdog.h"

namespace holdfast {
namespace {

template <class Read>
std::optional<Job> read_from(const std::string& model_dir, const ClusterOptions& cluster,
                             const Read& read) {
  const StartupWatchdog watchdog("the model directory " + model_dir,
                                 from_seconds(cluster.wait_seconds));
  try {
    return read(*open_model_directory(model_dir));
  } catch (const Unavailable&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Job> job_of_last_run(const Store& store) {
  const std::optional<std::string> text = store.read_text(kRecipeFile);
  if (!text) return std::nullopt;
  return recipe_from_json(*text, kRecipeFile).job;
}

/// A run that saved nothing has no rows or weights to stay true to.
std::optional<Job> job_of_saved_work(const Store& store) {
  const std::set<Step> steps = list_checkpoints(store);
  for (const Step step : steps) {
    try {
      return read_manifest(store, step).recipe.job;
    } catch (const DamagedCheckpoint&) {
      continue;
    }
  }
  return steps.empty() && !store.size(kWeightsFile) ? std::nullopt : job_of_last_run(store);
}

}  // namespace

std::optional<Job> stored_job(const std::string& model_dir, const ClusterOptions& cluster) {
  return read_from(model_dir, cluster, job_of_last_run);
}

Job load_job_for(const std::optional<std::string>& model_dir, const std::filesystem::path& file,
                 std::span<const std::string> overrides) {
  Job job = load_job(file, overrides);
  const std::optional<Job> saved =
      model_dir ? read_from(*model_dir, job.cluster, job_of_saved_work) : std::nullopt;
  if (!saved || saved->first_format == job.first_format) return job;
  std::vector<std::string> settings(overrides.begin(), overrides.end());
  settings.push_back(first_format_setting(saved->first_format));
  return load_job(file, settings);
}

}  // namespace holdfast
