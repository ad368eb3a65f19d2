#include "checkpoint/loaded_weights.h"

#include <algorithm>

namespace holdfast {
namespace {

/// With so many batches, frequent ids are read once for many examples, and neighbours in one
/// request.
constexpr std::size_t kBatchesAtOnce = 64;

/// Leaves only the rows that the table has, as a table that is held whole does.
void keep_found(const std::vector<bool>& is_found, RowSet& rows) {
  const std::size_t width = rows.ids.empty() ? 0 : rows.values.size() / rows.ids.size();
  std::size_t kept = 0;
  for (std::size_t place = 0; place < is_found.size(); ++place) {
    if (!is_found[place]) continue;
    if (kept < place) {
      rows.ids[kept] = rows.ids[place];
      std::copy_n(&rows.values[place * width], width, &rows.values[kept * width]);
    }
    ++kept;
  }
  rows.ids.resize(kept);
  rows.values.resize(kept * width);
}

void mark_unknown(const RowSet& held, Lookup& lookup) {
  const std::vector<RowId>& ids = lookup.gradient.ids;
  lookup.is_unknown.assign(ids.size(), false);
  const std::size_t width = ids.empty() ? 0 : lookup.rows.size() / ids.size();
  for (std::size_t place = 0; place < ids.size(); ++place) {
    // A row that is not zero has been found, which saves most searches.
    if (lookup.rows[place * width] != 0) continue;
    lookup.is_unknown[place] = !std::ranges::binary_search(held.ids, ids[place]);
  }
}

}  // namespace

LoadedWeights::LoadedWeights(SavedWeights saved, const ParameterLayout& layout,
                             std::uint64_t held_bytes)
    : dense_(saved.read_dense(layout)) {
  for (const TableLayout& described : layout.tables) {
    Table& table = tables_.emplace_back(Table{.saved = saved.open_table(described)});
    const std::uint64_t rows = table.saved->most_rows();
    const std::uint64_t bytes = rows * (sizeof(RowId) + (described.width * sizeof(float)));
    if (bytes > held_bytes) continue;
    held_bytes -= bytes;
    RowSet& held = table.held;
    held.values.reserve(rows * described.width);
    table.saved->scan([&](const RowSet& part) {
      held.ids.insert(held.ids.end(), part.ids.begin(), part.ids.end());
      held.values.insert(held.values.end(), part.values.begin(), part.values.end());
    });
    table.saved.reset();
  }
  if (batches_at_once() > 1) open_files_ = saved.open_files();
}

std::size_t LoadedWeights::batches_at_once() const {
  const bool holds_all =
      std::ranges::all_of(tables_, [](const Table& table) { return !table.saved; });
  return holds_all ? 1 : kBatchesAtOnce;
}

void LoadedWeights::look_up(std::span<std::vector<Lookup>> batches) {
  for (std::size_t index = 0; index < tables_.size(); ++index) {
    Table& table = tables_[index];
    if (table.saved) {
      std::vector<RowId>& ids = table.held.ids;
      ids.clear();
      for (const std::vector<Lookup>& lookups : batches) {
        const std::vector<RowId>& wanted = lookups[index].gradient.ids;
        ids.insert(ids.end(), wanted.begin(), wanted.end());
      }
      std::ranges::sort(ids);
      ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
      keep_found(table.saved->fetch(table.held), table.held);
    }
    for (std::vector<Lookup>& lookups : batches) {
      std::ranges::fill(lookups[index].rows, 0.0F);
      table.held.overlay(lookups[index].gradient.ids, lookups[index].rows);
      mark_unknown(table.held, lookups[index]);
    }
  }
}

}  // namespace holdfast
