#include "cli/trained_model.h"

#include <fmt/format.h>

#include <charconv>

#include "checkpoint/catalogue.h"
#include "cli/status.h"
#include "core/storage/file_names.h"
#include "model/export.h"
#include "model/model.h"
#include "report/console.h"

namespace holdfast {
namespace {

std::string checkpoints_in(const Store& store) {
  const std::set<Step> steps = list_checkpoints(store);
  if (steps.empty()) return "it has no checkpoint";
  return fmt::format("--weights can take step-{}", fmt::join(steps, ", step-"));
}

TrainedModel load_export(const ModelDirectory& store, std::string_view folder,
                         std::uint64_t held_bytes) {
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
  return {.job = job,
          .weights = SavedWeights::of_export(store, folder, describe_model(job).layout, held_bytes),
          .origin = store.locate(export_file(folder, kWeightsName))};
}

void warn_if_outdated(const ModelDirectory& store) {
  if (!store.size(kRecipeFile)) return;
  const Status status = status_of(store);
  if (status.state == JobState::finished) return;
  StandardConsole(false).complain(
      fmt::format("warning: the job is {} at step {}, so the export may be an earlier run's; {}",
                  to_string(status.state), status.step, checkpoints_in(store)));
}

TrainedModel load_checkpoint(const Store& store, std::string_view name, std::uint64_t held_bytes) {
  Step step = 0;
  std::from_chars(name.data() + (name.find('-') + 1), name.data() + name.size(), step);
  if (name != fmt::format("step-{}", step) || !list_checkpoints(store).contains(step)) {
    throw InputError(fmt::format("--weights {}: {} has no such weights; {}", name, store.locate(""),
                                 checkpoints_in(store)));
  }
  try {
    const Manifest manifest = read_manifest(store, step);
    return {.job = manifest.recipe.job,
            .weights = SavedWeights::of_checkpoint(
                store, manifest, describe_model(manifest.recipe.job).layout, held_bytes),
            .origin = store.locate(checkpoint_folder(step))};
  } catch (const DamagedCheckpoint& damage) {
    throw InputError(damage.what());
  }
}

}  // namespace

TrainedModel load_model(const ModelDirectory& store, std::string_view weights,
                        std::uint64_t held_bytes) {
  if (weights == "final") {
    if (!store.size(kModelFile) && store.size(kModelName))
      return load_export(store, "", held_bytes);
    TrainedModel model = load_export(store, kExportFolder, held_bytes);
    warn_if_outdated(store);
    return model;
  }
  return weights == "best" ? load_export(store, kBestFolder, held_bytes)
                           : load_checkpoint(store, weights, held_bytes);
}

}  // namespace holdfast
