#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "data/formats/table_layout.h"
#include "data/formats/table_totals.h"

namespace holdfast {

/// Answers what a table's first rows leave open, by reading more of it once somebody asks. The
/// answers depend on the file and the job alone. Any thread may use it. Calls throw Error if the
/// file cannot be read.
class TableStudy {
 public:
  /// All three must outlive this.
  TableStudy(const TextFile& text, const TextTableLayout& layout, const TableSpec& spec);

  const MissingMarkers& markers() const { return markers_; }
  /// Of all of a small table, and otherwise of stretches from its start to its end, or of its
  /// beginning if it cannot be cut.
  const TableTally& overview() const;
  /// Judges the table's last row, which begins at `offset`.
  LastRow judge(std::span<const std::string_view> cells, std::uint64_t offset) const;
  /// `example` also if that row is out of reach, and no reader has come to it.
  LastRow last_row() const;

 private:
  /// Calls `visit(splitter, reader, is_last)` for the sound rows of the block that begin before
  /// `end`. Returns whether those were all.
  template <class Visit>
  bool walk(Block block, std::uint64_t end, const Visit& visit) const;
  bool add_rows(Block block, std::uint64_t end, TableTally& tally) const;
  /// Into how many stretches the file is cut.
  std::uint64_t stretches() const;
  LastRow weigh(std::span<const std::string_view> cells, std::uint64_t offset) const;

  const TextFile& text_;
  const TextTableLayout& layout_;
  const TableSpec& spec_;
  MissingMarkers markers_;

  mutable std::mutex overview_mutex_;
  mutable std::optional<TableTally> overview_;
  /// Is taken before `overview_mutex_`.
  mutable std::mutex last_row_mutex_;
  mutable std::optional<LastRow> last_row_;
};

}  // namespace holdfast
