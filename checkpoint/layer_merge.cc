#include "checkpoint/layer_merge.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/random.h"

namespace holdfast {

LayerMerge::LayerMerge(Store& store, std::span<const TableLayout> tables,
                       std::span<const RowFileSet> layers, const RowBounds& bounds)
    : store_(store),
      tables_(tables),
      bounds_(bounds),
      inputs_{.progress = {.step = layers.back().step}, .rows = {layers.begin(), layers.end()}},
      result_{.step = layers.back().step} {
  RandomKey contents(0);
  for (const RowFileSet& layer : layers) {
    for (const RowFile& file : layer.files) contents = contents.with(file.digest);
  }
  const std::string ending = fmt::format("merged-{:016x}.bin", contents.bits(0));
  const Step since = std::ranges::max(layers.front().files, {}, &RowFile::since).since;
  for (std::size_t index = 0; index < tables.size(); ++index) {
    RowFile& merged = result_.files.emplace_back(
        RowFile{.name = row_file_name(result_.step, since, index, ending),
                .table = tables[index].name,
                .since = since});
    for (const RowFile& file : layers.back().files) {
      if (file.table != merged.table) continue;
      merged.stride = file.stride;
      merged.ids += file.ids;
    }
  }
}

bool LayerMerge::advance() try { return write_piece(); } catch (const Error&) {
  writer_.reset();  // Abandoning an upload blocks, which the destructor's thread may not.
  throw;
}

// An id that has expired is left out. Any older layer has it with an older stamp, so it stays
// expired.
bool LayerMerge::write_piece() {
  if (!writer_) {
    scan_ = chain_.emplace(store_, inputs_, tables_[table_]).begin_scan({}, bounds_.run);
    writer_.emplace(store_, result_.files[table_], bounds_.page);
  }
  RowRun run;
  const bool has_more = scan_(run);
  writer_->append(run);
  if (has_more) return true;
  result_.files[table_] = writer_->finish();
  writer_.reset();
  return ++table_ < tables_.size();
}

}  // namespace holdfast
