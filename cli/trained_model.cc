#include "cli/trained_model.h"

#include <fmt/format.h>

#include <charconv>

#include "checkpoint/catalogue.h"
#include "cli/status.h"
#include "core/storage/file_names.h"
#include "model/model.h"
#include "model/model_json.h"
#include "report/console.h"

namespace holdfast {
namespace {

std::string checkpoints_in(const Store& store) {
  const std::set<Step> steps = list_checkpoints(store);
  if (steps.empty()) return "it has no checkpoint";
  return fmt::format("--weights can take step-{}", fmt::join(steps, ", step-"));
}

TrainedModel open_export(const ModelDirectory& store, std::string_view folder) {
  const std::string name = export_file(folder, kModelName);
  const std::optional<std::string> text = store.read_text(name);
  if (!text) {
    const std::string reason =
        folder == kBestFolder
            ? "only a job with eval.every_steps, every_epochs or every_seconds keeps its best model"
            : fmt::format("the job is {}", to_string(status_of(store).state));
    throw InputError(fmt::format("{} is missing, and {}; {}", store.locate(name), reason,
                                 checkpoints_in(store)));
  }
  const Job job = job_from_model_json(*text, store.locate(name));
  const ParameterLayout layout = describe_model(job).layout;
  return {job, layout, SavedWeights::of_export(store, folder, layout)};
}

void warn_if_outdated(const ModelDirectory& store) {
  if (!store.size(kRecipeFile)) return;
  const Status status = status_of(store);
  if (status.state == JobState::finished) return;
  StandardConsole(false).complain(
      fmt::format("warning: the job is {} at step {}, so the export may be an earlier run's; {}",
                  to_string(status.state), status.step, checkpoints_in(store)));
}

TrainedModel open_checkpoint(const Store& store, std::string_view name) {
  Step step = 0;
  std::from_chars(name.data() + (name.find('-') + 1), name.data() + name.size(), step);
  if (name != fmt::format("step-{}", step) || !list_checkpoints(store).contains(step)) {
    throw InputError(fmt::format("--weights {}: {} has no such weights; {}", name, store.locate(""),
                                 checkpoints_in(store)));
  }
  try {
    const Manifest manifest = read_manifest(store, step);
    const ParameterLayout layout = describe_model(manifest.recipe.job).layout;
    return {manifest.recipe.job, layout, SavedWeights::of_checkpoint(store, manifest, layout)};
  } catch (const DamagedCheckpoint& damage) {
    throw InputError(damage.what());
  }
}

}  // namespace

TrainedModel open_model(const ModelDirectory& store, std::string_view weights) {
  if (weights == "final") {
    if (!store.size(kModelFile) && store.size(kModelName)) return open_export(store, "");
    TrainedModel model = open_export(store, kExportFolder);
    warn_if_outdated(store);
    return model;
  }
  return weights == "best" ? open_export(store, kBestFolder) : open_checkpoint(store, weights);
}

LoadedWeights load_weights(const TrainedModel& model, std::uint64_t held_bytes) {
  try {
    return {model.weights, model.layout, held_bytes};
  } catch (const DamagedCheckpoint& damage) {
    throw InputError(damage.what());
  }
}

}  // namespace holdfast
