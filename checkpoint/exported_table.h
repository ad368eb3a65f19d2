#pragma once

#include <memory>
#include <string>
#include <vector>

#include "checkpoint/saved_table.h"
#include "core/params/layout.h"
#include "core/storage/store.h"

namespace holdfast {

/// Where a table is in a safetensors file. Offsets count from the start of the file.
struct TableExtent {
  std::uint64_t rows = 0;
  std::uint64_t ids_offset = 0;
  std::uint64_t rows_offset = 0;
};

/// A table in an open safetensors file. It keeps one id in 512 in memory.
class ExportedTable final : public SavedTable {
 public:
  /// Reads the ids once. Throws InputError, naming `origin`, unless their RowIds rise.
  ExportedTable(std::shared_ptr<const ReadableFile> file, std::size_t seek_bytes,
                const TableLayout& table, TableExtent extent, std::string_view origin);

  std::uint64_t most_rows() const override { return extent_.rows; }
  void scan(const std::function<void(const RowSet&)>& take) override;
  std::vector<bool> fetch(RowSet& rows) override;
  /// Replaces `rows` with `most` from row `first` on, or as many as there are.
  void read(std::uint64_t first, std::uint64_t most, RowSet& rows) const;

 private:
  /// Reads `most` ids from row `first` on, or as many as there are.
  void read_ids(std::uint64_t first, std::uint64_t most, std::vector<RowId>& ids) const;
  /// Turns ids as the file has them into RowIds.
  void convert(std::vector<RowId>& ids) const;

  std::shared_ptr<const ReadableFile> file_;
  std::size_t seek_bytes_;
  std::size_t width_;
  bool has_plain_ids_;
  TableExtent extent_;
  /// The first id of each block.
  std::vector<RowId> blocks_;
};

}  // namespace holdfast
