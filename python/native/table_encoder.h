#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "data/columns/column_file.h"
#include "python/native/memory_table.h"

namespace holdfast {

/// Encodes the columns that a job reads of a table as Parquet. Equal values give equal bytes. For
/// one thread at a time.
class TableEncoder {
 public:
  /// `table` must outlive it. Throws InputError, naming the row and the column.
  TableEncoder(const MemoryTable& table, const Job& job);
  TableEncoder(const TableEncoder&) = delete;
  TableEncoder& operator=(const TableEncoder&) = delete;

  bool is_done() const { return next_row_ == rows_; }
  /// The bytes of the next row group. After the last comes the footer, with the `note`.
  std::string next(const std::string& note);

 private:
  /// A column's values in another form.
  struct Copy {
    std::vector<std::uint8_t> is_missing;
    /// Numbers, or the edges of texts.
    std::vector<std::int64_t> integers;
    std::string letters;
  };

  /// Libraries hold equal values in different ways: integers as floats, a gap as NaN, and times in
  /// any unit.
  ColumnView in_one_form(ColumnView view, bool is_number);
  std::size_t bytes_of(std::size_t row) const;

  std::size_t rows_;
  std::size_t next_row_ = 0;
  std::vector<ColumnView> views_;
  /// What views point to, besides the table.
  std::deque<Copy> copies_;
  std::vector<std::uint8_t> all_missing_;
  std::string bytes_;
  std::unique_ptr<ParquetWriter> writer_;
};

}  // namespace holdfast
