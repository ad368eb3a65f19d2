#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/catalogue.h"
#include "checkpoint/row_chain.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/shard_file.h"
#include "cli/inspect/inspect.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "core/storage/model_directory.h"
#include "model/model.h"

namespace holdfast {
namespace {

void list_tensors(std::span<const StoredTensor> tensors, Console& console) {
  std::size_t width = 6;
  std::uint64_t total = 0;
  for (const StoredTensor& tensor : tensors) width = std::max(width, tensor.name.size());
  const auto row = [&](const auto& name, const auto& type, const auto& shape, const auto& count) {
    console.say(fmt::format("{:<{}}  {:<6}{:<20}{:>14}", name, width, type, shape, count));
  };
  console.say("");
  row("TENSOR", "TYPE", "SHAPE", "VALUES");
  for (const StoredTensor& tensor : tensors) {
    row(tensor.name, tensor.type, to_string(tensor.shape),
        with_commas(element_count(tensor.shape)));
    total += element_count(tensor.shape);
  }
  console.say(fmt::format("{} in {}", counted(total, "value"), counted(tensors.size(), "tensor")));
}

/// Returns false if the file is of another kind.
bool inspect_safetensors(const Files& files, const std::string& path, Console& console) {
  const std::unique_ptr<ReadableFile> file = files.open(path);
  if (!is_safetensors(*file)) return false;
  const std::vector<StoredTensor> tensors = list_safetensors(*file, path);
  console.say("format: safetensors");
  list_tensors(tensors, console);
  return true;
}

void inspect_checkpoint(const Store& store, Step step, Console& console) {
  const Manifest manifest = read_manifest(store, step);
  require_shards(store, manifest);
  const Progress& progress = manifest.progress;
  console.say("format: checkpoint");
  console.say(fmt::format("step {}, in epoch {}, after {}", with_commas(step), progress.epoch + 1,
                          counted(progress.examples, "example")));
  console.say(counted(manifest.shards.size(), "shard") + ", each of the right size");
  const Recipe& recipe = manifest.recipe;
  const ParameterLayout layout =
      recipe.model.is_known() ? recipe.model.layout : describe_model(recipe.job).layout;
  for (const TableLayout& table : layout.tables) {
    console.say(fmt::format("table {}: {}, rows of width {}", table.name,
                            counted(RowChain(store, manifest, table).most_rows(), "id"),
                            table.width));
  }
  for (const RowFileSet& layer : manifest.rows) {
    console.say(fmt::format("  {} step {}: {}",
                            &layer == manifest.rows.data() ? "all rows at" : "changes up to",
                            layer.step, in_bytes(bytes_of(layer))));
  }
  std::vector<StoredTensor> tensors;
  for (const Parameter& tensor : layout.all_tensors()) {
    tensors.push_back({.name = tensor.name, .type = "F32", .shape = tensor.shape});
  }
  list_tensors(tensors, console);
}

/// Returns false unless `folder` is "MODEL_DIR/checkpoints/step-N".
bool inspect_checkpoint_folder(std::string_view folder, Console& console) {
  const std::optional<CheckpointPath> path = parse_checkpoint_path(folder);
  if (path) inspect_checkpoint(*open_model_directory(path->model_dir), path->step, console);
  return path.has_value();
}

}  // namespace

bool inspect_model(const Files& files, const std::string& path, Console& console) {
  const auto within = [&](std::string_view name) { return fmt::format("{}/{}", path, name); };
  const std::optional<FileEntry> entry = files.stat(path);
  if (!entry) return false;
  if (!entry->is_folder) {
    const std::size_t slash = path.rfind('/');
    return (path.substr(slash + 1) == kManifestName &&
            inspect_checkpoint_folder(path.substr(0, slash), console)) ||
           inspect_safetensors(files, path, console);
  }
  if (inspect_checkpoint_folder(path, console)) return true;
  if (files.stat(within(kWeightsName))) {
    return inspect_safetensors(files, within(kWeightsName), console);
  }
  if (files.stat(within(kManifestName))) {
    throw InputError(fmt::format("{} can only be read in its place, as MODEL_DIR/{}/step-N", path,
                                 kCheckpointsFolder));
  }
  if (!files.stat(within(kCheckpointsFolder))) return false;
  const std::unique_ptr<ModelDirectory> store = open_model_directory(path);
  const std::set<Step> steps = list_checkpoints(*store);
  if (steps.empty()) throw InputError(path + " has no checkpoint yet");
  console.say(fmt::format("model directory, with checkpoints at step {}", fmt::join(steps, ", ")));
  inspect_checkpoint(*store, *steps.rbegin(), console);
  return true;
}

}  // namespace holdfast
