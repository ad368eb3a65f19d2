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
std::optional<Recipe> read_from(const std::string& model_dir, const ClusterOptions& cluster,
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

std::optional<Recipe> recipe_of_last_run(const Store& store) {
  const std::optional<std::string> text = store.read_text(kRecipeFile);
  if (!text) return std::nullopt;
  return recipe_from_json(*text, kRecipeFile);
}

/// A run that saved nothing has no rows or weights to stay true to.
std::optional<Recipe> saved_work_in(const Store& store) {
  const std::set<Step> steps = list_checkpoints(store);
  for (const Step step : steps) {
    try {
      return read_manifest(store, step).recipe;
    } catch (const DamagedCheckpoint&) {
      continue;
    }
  }
  return steps.empty() && !store.size(kWeightsFile) ? std::nullopt : recipe_of_last_run(store);
}

}  // namespace

std::optional<Job> stored_job(const std::string& model_dir, const ClusterOptions& cluster) {
  std::optional<Recipe> last = read_from(model_dir, cluster, recipe_of_last_run);
  return last ? std::optional(std::move(last->job)) : std::nullopt;
}

std::optional<Recipe> recipe_of_saved_work(const std::string& model_dir,
                                           const ClusterOptions& cluster) {
  return read_from(model_dir, cluster, saved_work_in);
}

Job load_job_for(const std::optional<std::string>& model_dir, const std::filesystem::path& file,
                 std::span<const std::string> overrides) {
  Job job = load_job(file, overrides);
  const std::optional<Recipe> saved =
      model_dir ? recipe_of_saved_work(*model_dir, job.cluster) : std::nullopt;
  if (!saved || saved->job.first_format == job.first_format) return job;
  std::vector<std::string> settings(overrides.begin(), overrides.end());
  settings.push_back(first_format_setting(saved->job.first_format));
  return load_job(file, settings);
}

}  // namespace holdfast
