#include "checkpoint/warm_start_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "checkpoint/catalogue.h"
#include "checkpoint/shard_file.h"
#include "core/storage/file_names.h"
#include "core/storage/outage.h"
#include "report/result.h"

namespace holdfast {
namespace {

WarmStartSource open_checkpoint(std::unique_ptr<ModelDirectory> directory, Step step,
                                const DescribeLayout& describe) {
  Manifest manifest = read_manifest(*directory, step);
  require_shards(*directory, manifest);
  const Recipe& recipe = manifest.recipe;
  ParameterLayout layout = recipe.model.is_known() ? recipe.model.layout : describe(recipe.job);
  SavedWeights weights =
      SavedWeights::of_checkpoint(*directory, std::move(manifest), std::move(layout));
  return {.directory = std::move(directory), .weights = std::move(weights)};
}

WarmStartSource open_safetensors(std::unique_ptr<ModelDirectory> directory,
                                 const std::string& name) {
  SavedWeights weights = SavedWeights::of_file(*directory, name);
  std::string model_json = name.substr(0, name.rfind('/') + 1) + std::string(kModelName);
  if (!directory->size(model_json)) model_json.clear();
  return {std::move(directory), std::move(weights), std::move(model_json)};
}

}  // namespace

WarmStartSource open_warm_start(const std::string& location, const DescribeLayout& describe) {
  std::string_view path = location;
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  if (const std::optional<CheckpointPath> checkpoint = parse_checkpoint_path(path)) {
    return open_checkpoint(open_model_directory(checkpoint->model_dir), checkpoint->step, describe);
  }
  if (path.ends_with(".safetensors")) {
    const std::size_t slash = path.rfind('/');
    return open_safetensors(
        open_model_directory(std::string(path.substr(0, std::max<std::size_t>(slash, 1)))),
        std::string(path.substr(slash + 1)));
  }
  std::unique_ptr<ModelDirectory> directory = open_model_directory(std::string(path));
  if (const std::set<Step> steps = list_checkpoints(*directory); !steps.empty()) {
    const std::optional<Result> result = read_result(*directory);
    const bool has_exported_step =
        result && result->export_step > 0 && steps.contains(result->export_step);
    return open_checkpoint(std::move(directory),
                           has_exported_step ? result->export_step : *steps.rbegin(), describe);
  }
  for (const std::string_view name : {kWeightsName, kWeightsFile}) {
    if (directory->size(name)) return open_safetensors(std::move(directory), std::string(name));
  }
  throw InputError(fmt::format("{} holds no checkpoint and no {}", location, kWeightsName));
}

std::optional<Recipe> recipe_of(const WarmStartSource& source) {
  const auto last_in = [](const Store& directory) -> std::optional<Recipe> {
    try {
      const std::optional<std::string> text = directory.read_text(kRecipeFile);
      return text ? std::optional(recipe_from_json(*text, kRecipeFile)) : std::nullopt;
    } catch (const Error& error) {
      pass_on_outage(error);
      return std::nullopt;  // The weights may be all that this user can read.
    }
  };
  if (const std::optional<Manifest>& manifest = source.weights.manifest()) {
    // A manifest leaves a long list of files to the last run's recipe.
    const auto last =
        manifest->recipe.job.data.train.listing ? std::nullopt : last_in(*source.directory);
    return last.value_or(manifest->recipe);
  }
  const std::string& origin = source.weights.origin();
  for (const std::string_view folder : {kExportFolder, kBestFolder}) {
    const std::string ending = "/" + export_file(folder, kWeightsName);
    if (!origin.ends_with(ending)) continue;
    return last_in(*open_model_directory(origin.substr(0, origin.size() - ending.size() + 1)));
  }
  return std::nullopt;
}

}  // namespace holdfast
