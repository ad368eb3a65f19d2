#include "model/warm_start/source.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/catalogue.h"
#include "checkpoint/exported_table.h"
#include "checkpoint/frozen_file.h"
#include "checkpoint/row_chain.h"
#include "checkpoint/shard_file.h"
#include "core/storage/file_names.h"
#include "model/model.h"
#include "report/result.h"

namespace holdfast {

WarmStartSource::WarmStartSource(const std::string& location, const Graph& graph) {
  std::string_view path = location;
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  if (const std::optional<CheckpointPath> checkpoint = parse_checkpoint_path(path)) {
    store_ = open_model_directory(checkpoint->model_dir);
    open_checkpoint(checkpoint->step);
    return;
  }
  const std::size_t slash = path.rfind('/');
  if (path.ends_with(".safetensors")) {
    store_ = open_model_directory(std::string(path.substr(0, std::max<std::size_t>(slash, 1))));
    open_file(std::string(path.substr(slash + 1)), graph);
    return;
  }
  store_ = open_model_directory(std::string(path));
  if (const std::set<Step> steps = list_checkpoints(*store_); !steps.empty()) {
    const std::optional<Result> result = read_result(*store_);
    const bool has_exported_step =
        result && result->export_step > 0 && steps.contains(result->export_step);
    open_checkpoint(has_exported_step ? result->export_step : *steps.rbegin());
  } else if (store_->size(kWeightsName) || store_->size(kWeightsFile)) {
    open_file(std::string(store_->size(kWeightsName) ? kWeightsName : kWeightsFile), graph);
  } else {
    throw InputError(fmt::format("{} holds no checkpoint and no {}", location, kWeightsName));
  }
}

void WarmStartSource::open_checkpoint(Step step) {
  origin_ = store_->locate(checkpoint_folder(step));
  manifest_ = read_manifest(*store_, step);
  require_shards(*store_, *manifest_);
  layout_ = describe_model(manifest_->recipe.job).layout;
  for (const Parameter& tensor : layout_.all_tensors()) {
    tensors_[tensor.name] = {tensor.name, "F32", tensor.shape, tensor.offset * sizeof(float)};
  }
  for (const TableLayout& table : layout_.tables) {
    const std::string name = table.name + ".rows";
    tensors_[name] = {name, "F32", {0, static_cast<std::int64_t>(table.width)}};
  }
}

void WarmStartSource::open_file(const std::string& name, const Graph& graph) {
  origin_ = store_->locate(name);
  if (!store_->size(name)) throw InputError(origin_ + " is missing");
  file_ = store_->open(name);
  const std::vector<StoredTensor> stored = list_safetensors(*file_, origin_);
  // In an export, a custom layer's tensors may have any names.
  description_ = name.substr(0, name.rfind('/') + 1) + std::string(kModelName);
  const bool is_export = store_->size(description_).has_value();
  for (const TranslatedTensor& tensor :
       translate(stored, is_export ? Naming::keras : naming_of(stored), graph)) {
    tensors_[tensor.shown.name] = tensor.shown;
    translations_[tensor.shown.name] = tensor;
  }
}

std::optional<Job> WarmStartSource::model() const {
  if (manifest_) return manifest_->recipe.job;
  const std::optional<std::string> text = store_->read_text(description_);
  // Other programs use that name too.
  if (!text || text->find("format_version") == std::string::npos) return std::nullopt;
  return job_from_model_json(*text, store_->locate(description_));
}

std::optional<Recipe> WarmStartSource::recipe() const {
  const auto last_in = [](const Store& directory) -> std::optional<Recipe> {
    try {
      const std::optional<std::string> text = directory.read_text(kRecipeFile);
      return text ? std::optional(recipe_from_json(*text, kRecipeFile)) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;  // The weights may be all that this user can read.
    }
  };
  if (manifest_) {
    // A manifest leaves a long list of files to the last run's recipe.
    const auto last = manifest_->recipe.job.data.train.listing ? std::nullopt : last_in(*store_);
    return last.value_or(manifest_->recipe);
  }
  for (const std::string_view folder : {kExportFolder, kBestFolder}) {
    const std::string ending = "/" + export_file(folder, kWeightsName);
    if (!origin_.ends_with(ending)) continue;
    return last_in(*open_model_directory(origin_.substr(0, origin_.size() - ending.size() + 1)));
  }
  return std::nullopt;
}

void WarmStartSource::read(const StoredTensor& tensor, std::span<float> values) {
  if (file_) return read_translated(*file_, translations_.at(tensor.name), values);
  if (weights_.empty()) weights_ = read_whole_weights(*store_, *manifest_, layout_);
  std::copy_n(&weights_[tensor.offset / sizeof(float)], values.size(), values.begin());
}

std::unique_ptr<SavedTable> WarmStartSource::open(const TableLayout& table) const {
  if (manifest_) {
    const auto own = std::ranges::find(layout_.tables, table.name, &TableLayout::name);
    return std::make_unique<RowChain>(*store_, *manifest_, *own);
  }
  const StoredTensor& rows = tensors_.at(table.name + ".rows");
  const auto ids = tensors_.find(table.name + ".ids");
  if (ids == tensors_.end() || ids->second.type != "U64" ||
      ids->second.shape != Shape{rows.shape[0]}) {
    throw InputError(fmt::format(R"({}: "{}" needs "{}.ids", with one U64 for each row)", origin_,
                                 rows.name, table.name));
  }
  const TableExtent extent{.rows = static_cast<std::uint64_t>(rows.shape[0]),
                           .ids_offset = ids->second.offset,
                           .rows_offset = rows.offset};
  return std::make_unique<ExportedTable>(file_, store_->seek_bytes(), table, extent, origin_);
}

}  // namespace holdfast
