#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "cli/inspect.h"
#include "data/data_file.h"
#include "fault/catalogue.h"
#include "fault/shard_file.h"
#include "model/export.h"
#include "model/model.h"
#include "storage/model_directory.h"

namespace holdfast {
namespace {

constexpr std::string_view kWeightsName = "model.safetensors";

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
bool inspect_safetensors(const DataFile& file, Console& console) {
  std::vector<std::byte> start(std::min<std::uint64_t>(file.size(), kSafetensorsSignBytes));
  file.read(0, start);
  const std::optional<std::uint64_t> header_end = safetensors_header_end(start);
  if (!header_end) return false;
  start.resize(std::min(file.size(), *header_end));
  file.read(0, start);
  const std::vector<StoredTensor> tensors = list_safetensors(start, file.size(), file.path());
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
  std::vector<StoredTensor> tensors;
  for (const Parameter& tensor : describe_model(manifest.recipe.job).layout.tensors) {
    tensors.push_back({.name = tensor.name, .type = "F32", .shape = tensor.shape});
  }
  list_tensors(tensors, console);
}

/// Returns false unless `folder` is "MODEL_DIR/checkpoints/step-N".
bool inspect_checkpoint_folder(std::string_view folder, Console& console) {
  Step step = 0;
  const std::string_view digits = folder.substr(folder.rfind('-') + 1);
  std::from_chars(digits.data(), digits.data() + digits.size(), step);
  const std::string ending = '/' + checkpoint_folder(step);
  if (!folder.ends_with(ending)) return false;
  folder.remove_suffix(ending.size());
  inspect_checkpoint(*open_model_directory(std::string(folder)), step, console);
  return true;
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
           inspect_safetensors(DataFile(files, "", path), console);
  }
  if (inspect_checkpoint_folder(path, console)) return true;
  if (files.stat(within(kWeightsName))) {
    return inspect_safetensors(DataFile(files, "", within(kWeightsName)), console);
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
