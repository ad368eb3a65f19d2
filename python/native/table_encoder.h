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
  struct Texts {
    std::string letters;
    std::vector<std::int64_t> edges{0};
  };

  /// Parquet has one zone for a column, and Python an offset for each time.
  ColumnView spelt_out(const MemoryTable& table, const MemoryColumn& column);
  std::size_t bytes_of(std::size_t row) const;

  std::size_t rows_;
  std::size_t next_row_ = 0;
  std::vector<ColumnView> views_;
  /// What views point to, besides the table.
  std::deque<Texts> texts_;
  std::vector<std::uint8_t> all_missing_;
  std::string bytes_;
  std::unique_ptr<ParquetWriter> writer_;
};

}  // namespace holdfast
