#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "core/params/layout.h"
#include "core/params/row_index.h"
#include "core/params/row_pool.h"

namespace holdfast {

/// The weights of some rows, with the step that last used each.
struct StampedRows {
  RowSet rows;
  std::vector<Stamp> stamps;
};

/// The weights of a table in memory, at several versions: those of one step, and the changes that
/// have been staged since. Any thread may call `read`, and one thread all else. That thread keeps
/// readers waiting for no more than a few hundred rows at a time. Whatever adds to the table throws
/// Error if memory is short.
class LiveTable {
 public:
  explicit LiveTable(TableLayout layout);

  const TableLayout& layout() const { return layout_; }
  /// Without the staged ones, and with those that have expired and are not yet swept away.
  std::size_t rows() const { return index_.size(); }
  std::size_t bytes() const;
  /// About what a table of so many rows takes.
  static std::uint64_t bytes_for(const TableLayout& layout, std::uint64_t rows);

  /// Fills in the lookup's rows as of `version`, and which of its ids have none.
  void read(Step version, Lookup& lookup) const;

  /// Call it before `put`, with about the number of rows to come.
  void reserve(std::size_t rows);
  /// Adds or overwrites rows, whose old values no reader may want. Returns how many are new.
  std::size_t put(const StampedRows& changes);

  /// Makes `version`, which is later than all before it. Earlier versions read as they did.
  void stage(Step version, StampedRows changes);
  /// Writes the changes up to `version` into the table, and frees them and some expired rows.
  /// Nobody may read an earlier version from now on. After a failure it may be called again.
  void apply_up_to(Step version);

 private:
  struct Staged {
    Step version = 0;
    StampedRows changes;
  };

  /// The row of `id`, or null.
  const float* find(Step version, RowId id) const;
  void sweep(Step version, std::size_t added);
  void exclusively(const std::function<void()>& change);

  TableLayout layout_;
  /// The writer holds it while it waits, so that a stream of readers cannot keep it out.
  mutable std::mutex entrance_;
  mutable std::shared_mutex mutex_;
  // Changed under `mutex_`, but for rows and stamps that staged changes hide from every reader.
  RowIndex index_{IdRange{}};
  RowPool rows_;
  /// Oldest first.
  std::deque<Staged> staged_;

  std::size_t reserved_ = 0;
};

}  // namespace holdfast
