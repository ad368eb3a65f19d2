#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "python/native/memory_table.h"

namespace holdfast {

/// Encodes a table's rows as TFRecords of Examples, from which the job's features get the same
/// values as from the table itself. Equal values give equal bytes. For one thread at a time.
class ExampleEncoder {
 public:
  /// `table` and `job` must outlive it. Throws InputError if the job spells a column in two ways.
  ExampleEncoder(const MemoryTable& table, const Job& job);
  ExampleEncoder(const ExampleEncoder&) = delete;
  ExampleEncoder& operator=(const ExampleEncoder&) = delete;

  bool is_done() const { return rows_left_ == 0; }
  /// Appends the next row's frame. The table's last row also gets `digest`, if there is one. Throws
  /// InputError, naming the row and the column.
  void append_row(std::optional<std::uint64_t> digest, std::string& bytes);

 private:
  /// An Example has one list for each name, however many keys read it.
  struct Entry {
    std::string name;
    /// Places in `keys_`. A passthrough has none, since training does not look at it.
    std::vector<std::size_t> keys;
  };

  /// The one field that serves all of the entry's keys.
  const Field& field_for(const Entry& entry);
  /// Makes `merged_` of a field's numbers and a field's texts, if either form can stand for both.
  bool merge(const Field& numbers, const Field& texts, bool are_ids);

  const MemoryTable& table_;
  std::vector<Key> keys_;
  std::vector<Entry> entries_;
  std::unique_ptr<RecordReader> reader_;
  std::size_t rows_left_;
  Record record_;
  Field merged_;
  std::string example_;
};

}  // namespace holdfast
