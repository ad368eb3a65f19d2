#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "checkpoint/saved_table.h"
#include "core/params/layout.h"
#include "core/storage/store.h"
#include "python/native/handle.h"

namespace holdfast {

/// The rows that a `holdfast.Embedding` has outside `fit`: in an export, in a checkpoint, or in
/// memory. They never change. Any thread may read them; calls block, and throw Error.
class StoredRows final : public Handle {
 public:
  /// `store` is where `table` lies, if it is not in memory.
  StoredRows(TableLayout layout, std::shared_ptr<const Store> store,
             std::unique_ptr<SavedTable> table)
      : layout_(std::move(layout)), store_(std::move(store)), table_(std::move(table)) {}

  /// Writes the row of each of `ids` to `vectors`, with zeros for `padding` and for an id without.
  void look_up(std::span<const std::int64_t> ids, std::optional<std::int64_t> padding,
               float* vectors);
  /// How many parts of a few MiB the table makes.
  std::uint64_t parts() const;
  /// Each row is in one part.
  RowSet read_part(std::uint64_t part) const;
  /// For a process in which no other thread uses the rows.
  SavedTable& table() { return *table_; }

 private:
  TableLayout layout_;
  std::shared_ptr<const Store> store_;
  /// Guards the use of `table_`.
  mutable std::mutex mutex_;
  std::unique_ptr<SavedTable> table_;
};

}  // namespace holdfast
