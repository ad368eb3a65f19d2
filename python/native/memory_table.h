#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/job/job.h"
#include "data/columns/column_view.h"
#include "data/formats/format.h"
#include "report/json.h"

namespace holdfast {

/// A column in Python's memory, as python/holdfast/_tables/columns.py lays it out.
struct MemoryColumn {
  std::string name;
  ColumnView view;
};

/// What a reader gives for a passthrough, whose column only Python looks at.
enum class Passthroughs : std::uint8_t { absent, row_numbers };

/// A pandas, Polars or Arrow table as records. A value gives what its cell of a CSV file would, as
/// in a Parquet file.
///
/// Any thread may use it. The job and Python's memory must outlive it, and it its readers.
class MemoryTable {
 public:
  MemoryTable(const Json& table, const Job& job);

  /// The argument's name, for messages.
  const std::string& name() const { return name_; }
  std::size_t rows() const { return rows_; }
  /// By key.
  const std::map<std::string, MemoryColumn>& columns() const { return columns_; }
  /// Null if the table has no column for the key.
  const MemoryColumn* column(const std::string& key) const;

  /// The reader finds no damage: it throws InputError, naming the row and the column, for a value
  /// that cannot serve its key.
  std::unique_ptr<RecordReader> read(std::span<const Key> keys, Passthroughs passthroughs) const;

 private:
  const Job& job_;
  std::string name_;
  std::size_t rows_;
  std::map<std::string, MemoryColumn> columns_;
};

/// Each feature's keys in turn.
std::vector<Key> feature_keys(const Job& job);
/// Those, and the keys that `data.window` and `data.holdout` read.
std::vector<Key> table_keys(const Job& job);
/// `table_keys` without the passthroughs, for Python to find their columns.
Json wanted_columns(const Job& job);

}  // namespace holdfast
