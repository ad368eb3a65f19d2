#include "fault/catalogue.h"

#include <algorithm>
#include <charconv>

namespace holdfast {
namespace {

/// The steps that have a folder, published or not.
std::vector<Step> list_folders(const Store& store) {
  std::vector<Step> steps;
  for (const std::string& name : store.list(kCheckpointsFolder)) {
    Step step = 0;
    std::from_chars(name.data() + (name.rfind('-') + 1), name.data() + name.size(), step);
    if (checkpoint_folder(step) == std::string(kCheckpointsFolder) + "/" + name) {
      steps.push_back(step);
    }
  }
  return steps;
}

}  // namespace

std::set<Step> list_checkpoints(const Store& store) {
  std::set<Step> steps;
  for (const Step step : list_folders(store)) {
    if (store.size(checkpoint_file(step, kManifestName))) steps.insert(step);
  }
  return steps;
}

void prune_checkpoints(Store& store, const Manifest& newest, const std::set<Step>& kept) {
  const Step newest_step = newest.progress.step;
  for (const std::string& name : store.list(checkpoint_folder(newest_step))) {
    if (name != kManifestName &&
        std::ranges::find(newest.shards, name, &ShardFile::name) == newest.shards.end()) {
      store.remove(checkpoint_file(newest_step, name));
    }
  }
  for (const Step step : list_folders(store)) {
    if (step >= newest_step || kept.contains(step)) continue;
    // The manifest goes first, so that a crash leaves no checkpoint that looks damaged.
    store.remove(checkpoint_file(step, kManifestName));
    store.remove(checkpoint_folder(step));
  }
}

void abandon_checkpoints_after(Store& store, Step step) {
  for (const Step later : list_checkpoints(store)) {
    if (later <= step) continue;
    const std::string manifest = checkpoint_file(later, kManifestName);
    store.write_text(checkpoint_file(later, "abandoned.json"),
                     store.read_text(manifest).value_or(""), Durability::synced);
    store.remove(manifest);
  }
}

std::string no_whole_checkpoint(std::string_view cause) {
  return std::string(cause) +
         ", and no other checkpoint is whole; restore the file, or start over with --from-step 0";
}

}  // namespace holdfast
