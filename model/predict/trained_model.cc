#include "model/predict/trained_model.h"

#include <fmt/format.h>

#include <charconv>

#include "checkpoint/catalogue.h"
#include "core/job/json_text.h"
#include "core/storage/file_names.h"
#include "model/model.h"
#include "model/model_json.h"
#include "report/job_status.h"

namespace holdfast {
namespace {

std::string checkpoints_in(const Store& store) {
  const std::set<Step> steps = list_checkpoints(store);
  if (steps.empty()) return "it has no checkpoint";
  return fmt::format("--weights can take step-{}", fmt::join(steps, ", step-"));
}

void refuse_if_pytorch(std::string_view provider, const Store& store, std::string_view folder) {
  if (provider != "pytorch") return;
  throw NotBuiltIn(fmt::format(
      "{} holds a PyTorch model, which only its own code can run: once it is exported, build the "
      "module and call model.load_state_dict(safetensors.torch.load_file(\"{}\"))",
      store.locate(""), store.locate(export_file(folder, kWeightsName))));
}

void warn_if_outdated(const ModelDirectory& store, const Log& warn) {
  if (!store.size(kRecipeFile)) return;
  const Status status = status_of(store);
  if (status.state == JobState::finished) return;
  warn(fmt::format("the job is {} at step {}, so the export may be an earlier run's; {}",
                   to_string(status.state), status.step, checkpoints_in(store)));
}

/// Throws DamagedCheckpoint.
TrainedModel open_step(const Store& store, Step step) {
  TrainedModel model = model_of(store, read_manifest(store, step));
  // A job that has no result may be running, and prune this checkpoint.
  if (!store.size(kResultFile)) model.weights.keep_files_open();
  return model;
}

TrainedModel open_checkpoint(const Store& store, std::string_view name) {
  Step step = 0;
  std::from_chars(name.data() + (name.find('-') + 1), name.data() + name.size(), step);
  if (name != fmt::format("step-{}", step) || !list_checkpoints(store).contains(step)) {
    throw InputError(fmt::format("--weights {}: {} has no such weights; {}", name, store.locate(""),
                                 checkpoints_in(store)));
  }
  try {
    return open_step(store, step);
  } catch (const DamagedCheckpoint& damage) {
    throw InputError(damage.what());
  }
}

TrainedModel open_newest_checkpoint(const Store& store) {
  constexpr int kMostTries = 20;
  for (int tries = 1;; ++tries) {
    const std::set<Step> steps = list_checkpoints(store);
    if (steps.empty()) {
      throw InputError(fmt::format("the job in {} follows its data, and has no checkpoint yet",
                                   store.locate("")));
    }
    try {
      return open_step(store, *steps.rbegin());
    } catch (const DamagedCheckpoint& damage) {
      const bool was_pruned = !store.size(checkpoint_file(*steps.rbegin(), kManifestName));
      if (was_pruned && tries < kMostTries) continue;
      throw InputError(fmt::format("{}; {}", damage.what(), checkpoints_in(store)));
    }
  }
}

}  // namespace

bool has_no_final_model(const Store& store) {
  try {
    const std::optional<Result> result = read_result(store);
    if (result && result->exit_status == kFinished) return false;
    const std::optional<std::string> recipe = store.read_text(kRecipeFile);
    return recipe && recipe_from_json(*recipe, store.locate(kRecipeFile)).job.data.follow;
  } catch (const InputError&) {
    return false;  // An export needs neither file, and what does need one names the damage.
  }
}

TrainedModel open_export(const ModelDirectory& store, std::string_view folder) {
  const std::string name = export_file(folder, kModelName);
  const std::optional<std::string> text = store.read_text(name);
  if (!text) {
    if (const std::optional<std::string> recipe = store.read_text(kRecipeFile)) {
      refuse_if_pytorch(recipe_from_json(*recipe, store.locate(kRecipeFile)).job.provider, store,
                        folder);
    }
    const std::string reason =
        folder == kBestFolder
            ? "only a job with eval.every_steps, every_epochs or every_seconds keeps its best model"
            : fmt::format("the job is {}", to_string(status_of(store).state));
    throw InputError(fmt::format("{} is missing, and {}; {}", store.locate(name), reason,
                                 checkpoints_in(store)));
  }
  const Value exported = parse_json(*text, store.locate(name));
  if (const Value* provider = exported.find("provider"))
    refuse_if_pytorch(provider->text, store, folder);
  const Job job = job_from_model_json(*text, store.locate(name));
  const ParameterLayout layout = describe_model(job).layout;
  return {job, layout, SavedWeights::of_export(store, folder, layout),
          folder == kBestFolder ? "best" : "final"};
}

TrainedModel model_of(const Store& store, const Manifest& manifest) {
  refuse_if_pytorch(manifest.recipe.job.provider, store, kExportFolder);
  const ParameterLayout layout = describe_model(manifest.recipe.job).layout;
  return {manifest.recipe.job, layout, SavedWeights::of_checkpoint(store, manifest, layout),
          fmt::format("step-{}", manifest.progress.step)};
}

TrainedModel open_model(const ModelDirectory& store, std::string_view weights, const Log& warn) {
  if (weights != "final") {
    return weights == "best" ? open_export(store, kBestFolder) : open_checkpoint(store, weights);
  }
  if (!store.size(kModelFile) && store.size(kModelName)) return open_export(store, "");
  if (has_no_final_model(store)) {
    TrainedModel model = open_newest_checkpoint(store);
    warn(fmt::format(
        "the job follows its data and has no final model, so this is its newest checkpoint, {}",
        model.name));
    return model;
  }
  TrainedModel model = open_export(store, kExportFolder);
  warn_if_outdated(store, warn);
  return model;
}

LoadedWeights load_weights(const TrainedModel& model, std::uint64_t held_bytes) {
  try {
    return {model.weights, model.layout, held_bytes};
  } catch (const DamagedCheckpoint& damage) {
    throw InputError(damage.what());
  }
}

}  // namespace holdfast
