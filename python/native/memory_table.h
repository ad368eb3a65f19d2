#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/job/job.h"
#include "data/formats/format.h"
#include "report/json.h"

namespace holdfast {

/// A column in Python's memory, as python/holdfast/_columns.py lays it out.
struct MemoryColumn {
  enum class Type : std::uint8_t { float32, float64, int64, uint64, flag, text, time };

  std::string name;
  Type type = Type::text;
  /// The bytes of texts, or the int64 ticks of local times since 1970.
  const void* values = nullptr;
  /// For each value; null if none is missing. NaN and an empty text are missing too.
  const bool* is_missing = nullptr;
  const std::int64_t* text_begins = nullptr;
  const std::int64_t* text_ends = nullptr;
  std::int64_t ticks_per_second = 1;
  /// In seconds; null for times without a zone.
  const std::int64_t* utc_offsets = nullptr;
  /// Where each row's values begin, and the last one's end. Null if each row has one value.
  const std::int64_t* list_offsets = nullptr;
  /// The length of the innermost lists, if they are nested; otherwise 0.
  std::int64_t innermost = 0;
};

/// What a reader gives for a passthrough, whose column only Python looks at.
enum class Passthroughs : std::uint8_t { absent, row_numbers };

/// A pandas, Polars or Arrow table as records. A value gives what its cell of a CSV file would, but
/// is never rounded, trimmed or taken for a missing one unless `data.missing` lists it.
///
/// Any thread may use it. The job and Python's memory must outlive it, and it its readers.
class MemoryTable {
 public:
  /// Throws InputError if a column's lists do not have the shape of its feature.
  MemoryTable(const Json& table, const Job& job);

  /// The argument's name, for messages.
  const std::string& name() const { return name_; }
  std::size_t rows() const { return rows_; }
  /// Null if the table has no column for the key.
  const MemoryColumn* column(const std::string& key) const;

  /// The reader finds no damage: it throws InputError, naming the row and the column, for a value
  /// that cannot serve its key.
  std::unique_ptr<RecordReader> read(std::span<const Key> keys, Passthroughs passthroughs) const;

 private:
  const Job& job_;
  std::string name_;
  std::size_t rows_;
  /// By key.
  std::map<std::string, MemoryColumn> columns_;
};

/// Each feature's keys in turn.
std::vector<Key> feature_keys(const Job& job);
/// Those, and the keys that `data.window` and `data.holdout` read.
std::vector<Key> table_keys(const Job& job);
/// `table_keys` without the passthroughs, for Python to find their columns.
Json wanted_columns(const Job& job);

}  // namespace holdfast
