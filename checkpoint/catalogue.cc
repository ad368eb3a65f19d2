#include "checkpoint/catalogue.h"

#include <fmt/core.h>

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

/// The step in a name from `row_file_name`; nothing for any other name.
std::optional<Step> step_of_row_file(std::string_view name) {
  constexpr std::string_view kStart = "step-";
  Step step = 0;
  if (!name.starts_with(kStart)) return std::nullopt;
  std::from_chars(name.data() + kStart.size(), name.data() + name.size(), step);
  const bool is_ours = name.starts_with(fmt::format("{}{}-since-", kStart, step));
  return is_ours ? std::optional(step) : std::nullopt;
}

void add_row_files(const Manifest& manifest, std::set<std::string>& names) {
  for (const RowFileSet& layer : manifest.rows) {
    for (const RowFile& file : layer.files) names.insert(file.name);
  }
}

/// A file goes only when no chain has it, so it may long outlive the checkpoint that wrote it.
void prune_rows(Store& store, const Manifest& newest, const std::set<Step>& kept,
                std::set<std::string> needed) {
  add_row_files(newest, needed);
  std::vector<std::string> doubtful;
  for (std::string& name : store.list(kRowsFolder)) {
    const std::optional<Step> step = step_of_row_file(name);
    if (!step || *step > newest.progress.step || needed.contains(name)) continue;
    if (*step == newest.progress.step || !kept.contains(*step)) doubtful.push_back(std::move(name));
  }
  if (doubtful.empty()) return;
  for (const Step step : kept) {
    try {
      add_row_files(read_manifest(store, step), needed);
    } catch (const DamagedCheckpoint&) {
      continue;
    }
  }
  for (const std::string& name : doubtful) {
    if (!needed.contains(name)) store.remove(row_file_path(name));
  }
}

}  // namespace

std::optional<CheckpointPath> parse_checkpoint_path(std::string_view path) {
  Step step = 0;
  const std::string_view digits = path.substr(path.rfind('-') + 1);
  std::from_chars(digits.data(), digits.data() + digits.size(), step);
  const std::string ending = '/' + checkpoint_folder(step);
  if (!path.ends_with(ending)) return std::nullopt;
  return CheckpointPath{std::string(path.substr(0, path.size() - ending.size())), step};
}

std::set<Step> list_checkpoints(const Store& store) {
  std::set<Step> steps;
  for (const Step step : list_folders(store)) {
    if (step > 0 && store.size(checkpoint_file(step, kManifestName))) steps.insert(step);
  }
  return steps;
}

void prune_checkpoints(Store& store, const Manifest& newest, const std::set<Step>& kept,
                       std::set<std::string> spared) {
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
  if (!newest.rows.empty()) prune_rows(store, newest, kept, std::move(spared));
}

void remove_checkpoint(Store& store, Step step) {
  store.remove(checkpoint_file(step, kManifestName));
  store.remove(checkpoint_folder(step));
  for (const std::string& name : store.list(kRowsFolder)) {
    if (step_of_row_file(name) == step) store.remove(row_file_path(name));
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
