#include "checkpoint/saved_weights.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/exported_table.h"
#include "checkpoint/frozen_file.h"
#include "checkpoint/open_checkpoint.h"
#include "checkpoint/row_chain.h"
#include "checkpoint/shard_file.h"
#include "core/storage/file_names.h"

namespace holdfast {
namespace {

void read_translated(const ReadableFile& file, const TranslatedTensor& tensor,
                     std::span<float> values) {
  if (!tensor.has_outputs_first && tensor.outputs.empty())
    return read_floats(file, tensor.stored, values);
  std::vector<float> stored(values.size());
  read_floats(file, tensor.stored, stored);
  const auto outputs = static_cast<std::size_t>(tensor.stored.shape[0]);
  const auto inputs =
      static_cast<std::size_t>(tensor.has_outputs_first ? tensor.stored.shape[1] : 1);
  const std::size_t taps = values.size() / (outputs * inputs);
  auto value = values.begin();
  for (std::size_t tap = 0; tap < taps; ++tap) {
    for (std::size_t input = 0; input < inputs; ++input) {
      for (std::size_t output = 0; output < outputs; ++output) {
        const std::size_t pair =
            (place_in(tensor.outputs, output) * inputs) + place_in(tensor.inputs, input);
        *value++ = stored[(pair * taps) + tap];
      }
    }
  }
}

}  // namespace

SavedWeights SavedWeights::of_checkpoint(const Store& store, Manifest manifest,
                                         ParameterLayout layout) {
  SavedWeights saved(store, checkpoint_folder(manifest.progress.step));
  for (const Parameter& tensor : layout.all_tensors()) {
    const std::string type = tensor.offset < layout.size ? "F32" : tensor.dtype;
    saved.tensors_[tensor.name] = {tensor.name, type, tensor.shape, tensor.offset * sizeof(float)};
  }
  for (const TableLayout& table : layout.tables) {
    const std::string name = table.name + ".rows";
    saved.tensors_[name] = {name, "F32", {0, static_cast<std::int64_t>(table.width)}};
  }
  saved.manifest_ = std::move(manifest);
  saved.layout_ = std::move(layout);
  return saved;
}

SavedWeights SavedWeights::of_export(const Store& store, std::string_view folder,
                                     const ParameterLayout& layout) {
  const std::string name = export_file(folder, kWeightsName);
  SavedWeights saved(store, name);
  saved.open_file(name);
  for (const StoredTensor& tensor : list_safetensors(*saved.file_, layout, saved.origin_)) {
    saved.tensors_[tensor.name] = tensor;
  }
  return saved;
}

SavedWeights SavedWeights::of_file(const Store& store, const std::string& name) {
  SavedWeights saved(store, name);
  saved.open_file(name);
  for (const StoredTensor& tensor : list_safetensors(*saved.file_, saved.origin_)) {
    saved.tensors_[tensor.name] = tensor;
  }
  return saved;
}

void SavedWeights::open_file(const std::string& name) {
  if (!store_->size(name)) throw InputError(origin_ + " is missing");
  file_ = store_->open(name);
}

void SavedWeights::keep_files_open() {
  if (open_files_) return;
  open_files_ = open_checkpoint_files(*store_, manifest_.value());
  store_ = open_files_.get();
}

void SavedWeights::translate(const std::vector<TranslatedTensor>& tensors) {
  tensors_.clear();
  for (const TranslatedTensor& tensor : tensors) {
    tensors_[tensor.shown.name] = tensor.shown;
    translations_[tensor.shown.name] = tensor;
  }
}

std::vector<float> SavedWeights::read_checkpoint() const {
  std::vector<float> weights = read_weights(*store_, manifest_.value());
  const std::vector<float> frozen = read_frozen(*store_, layout_);
  weights.insert(weights.end(), frozen.begin(), frozen.end());
  return weights;
}

void SavedWeights::read(const StoredTensor& tensor, std::span<float> values) {
  if (values.empty()) return;
  if (translations_.contains(tensor.name))
    return read_translated(*file_, translations_.at(tensor.name), values);
  if (file_) return read_floats(*file_, tensor, values);
  if (weights_.empty()) weights_ = read_checkpoint();
  std::copy_n(&weights_[tensor.offset / sizeof(float)], values.size(), values.begin());
}

std::vector<float> SavedWeights::read_dense(const ParameterLayout& layout) {
  if (manifest_) return read_checkpoint();
  std::vector<float> dense(layout.whole_size());
  for (const Parameter& tensor : layout.all_tensors()) {
    const StoredTensor& stored = tensors_.at(tensor.name);
    const std::span<float> place = std::span(dense).subspan(tensor.offset);
    if (tensor.offset < layout.size || tensor.dtype == "F32") {
      read(stored, place.first(element_count(tensor.shape)));
    } else if (const std::size_t bytes = exported_bytes(tensor); bytes > 0) {
      file_->read(stored.offset, std::as_writable_bytes(place).first(bytes));
    }
  }
  return dense;
}

std::unique_ptr<SavedTable> SavedWeights::open_table(const TableLayout& table) const {
  if (manifest_) {
    // Rows expire by the policy that they were trained with.
    const auto own = std::ranges::find(layout_.tables, table.name, &TableLayout::name);
    if (own->has_plain_ids != table.has_plain_ids) {
      throw InputError(
          fmt::format("{}: the table {} is holdfast.Embedding's, whose ids a job file cannot read",
                      origin_, table.name));
    }
    return std::make_unique<RowChain>(*store_, *manifest_, *own);
  }
  const StoredTensor& rows = tensors_.at(table.name + ".rows");
  const auto ids = tensors_.find(table.name + ".ids");
  if (ids == tensors_.end() || ids->second.type != id_type_of(table) ||
      ids->second.shape != Shape{rows.shape[0]}) {
    throw InputError(fmt::format(R"({}: "{}" needs "{}.ids", with one {} for each row)", origin_,
                                 rows.name, table.name, id_type_of(table)));
  }
  const TableExtent extent{.rows = static_cast<std::uint64_t>(rows.shape[0]),
                           .ids_offset = ids->second.offset,
                           .rows_offset = rows.offset};
  return std::make_unique<ExportedTable>(file_, store_->seek_bytes(), table, extent, origin_);
}

std::vector<std::unique_ptr<SavedTable>> SavedWeights::open_tables(
    const ParameterLayout& layout) const {
  std::vector<std::unique_ptr<SavedTable>> tables;
  tables.reserve(layout.tables.size());
  for (const TableLayout& table : layout.tables) tables.push_back(open_table(table));
  return tables;
}

}  // namespace holdfast
