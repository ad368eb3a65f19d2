#include "checkpoint/saved_weights.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/exported_table.h"
#include "checkpoint/frozen_file.h"
#include "checkpoint/row_chain.h"

namespace holdfast {
namespace {

/// Frequent ids are then read once for many examples, and neighbours in one request.
constexpr std::size_t kBatchesAtOnce = 64;

}  // namespace

SavedWeights SavedWeights::of_checkpoint(const Store& store, const Manifest& manifest,
                                         const ParameterLayout& layout, std::uint64_t held_bytes) {
  std::vector<std::unique_ptr<SavedTable>> tables;
  tables.reserve(layout.tables.size());
  for (const TableLayout& table : layout.tables) {
    tables.push_back(std::make_unique<RowChain>(store, manifest, table));
  }
  return {read_whole_weights(store, manifest, layout), layout.tables, std::move(tables),
          held_bytes};
}

SavedWeights SavedWeights::of_export(const Store& store, std::string_view folder,
                                     const ParameterLayout& layout, std::uint64_t held_bytes) {
  const std::string name = export_file(folder, kWeightsName);
  const std::string origin = store.locate(name);
  if (!store.size(name)) throw InputError(fmt::format("{} is missing", origin));
  const std::shared_ptr<const ReadableFile> file = store.open(name);
  std::vector<float> dense(layout.whole_size());
  const std::vector<TableExtent> extents = load_safetensors(*file, layout, dense, origin);
  std::vector<std::unique_ptr<SavedTable>> tables;
  tables.reserve(layout.tables.size());
  for (std::size_t index = 0; index < layout.tables.size(); ++index) {
    tables.push_back(std::make_unique<ExportedTable>(file, store.seek_bytes(), layout.tables[index],
                                                     extents[index], origin));
  }
  return {std::move(dense), layout.tables, std::move(tables), held_bytes};
}

SavedWeights::SavedWeights(std::vector<float> dense, std::vector<TableLayout> layouts,
                           std::vector<std::unique_ptr<SavedTable>> tables,
                           std::uint64_t held_bytes)
    : dense_(std::move(dense)), layouts_(std::move(layouts)), tables_(tables.size()) {
  for (std::size_t index = 0; index < tables.size(); ++index) {
    const std::uint64_t rows = tables[index]->most_rows();
    const std::uint64_t bytes = rows * (sizeof(RowId) + (layouts_[index].width * sizeof(float)));
    if (bytes > held_bytes) {
      tables_[index].rest = std::move(tables[index]);
      continue;
    }
    held_bytes -= bytes;
    RowSet& held = tables_[index].held;
    held.values.reserve(rows * layouts_[index].width);
    tables[index]->scan([&](const RowSet& part) {
      held.ids.insert(held.ids.end(), part.ids.begin(), part.ids.end());
      held.values.insert(held.values.end(), part.values.begin(), part.values.end());
    });
  }
}

std::size_t SavedWeights::batches_at_once() const {
  const bool holds_all = std::ranges::all_of(tables_, [](const Rows& rows) { return !rows.rest; });
  return holds_all ? 1 : kBatchesAtOnce;
}

void SavedWeights::prepare(std::span<const Batch> batches) {
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    if (!tables_[index].rest) continue;
    std::vector<RowId>& ids = tables_[index].held.ids;
    ids.clear();
    for (const Batch& batch : batches) {
      finder_.find(std::span(layouts_).subspan(index, 1), batch, lookups_);
      ids.insert(ids.end(), lookups_[0].gradient.ids.begin(), lookups_[0].gradient.ids.end());
    }
    std::ranges::sort(ids);
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
    tables_[index].rest->fetch(tables_[index].held);
  }
}

std::span<Lookup> SavedWeights::look_up(const Batch& batch) {
  finder_.find(layouts_, batch, lookups_);
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    std::ranges::fill(lookups_[index].rows, 0.0F);
    tables_[index].held.overlay(lookups_[index].gradient.ids, lookups_[index].rows);
  }
  return lookups_;
}

}  // namespace holdfast
