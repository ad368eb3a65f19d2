#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/base/thread_pool.h"
#include "core/params/optimizer.h"
#include "core/params/row_index.h"
#include "core/params/row_pool.h"

namespace holdfast {

/// One shard of one table: its rows with their optimizer state, and the counts of the ids that have
/// no row yet. What it shows depends on its updates alone, never on the range, or on when it was
/// saved or loaded. For one thread at a time. Whatever adds to it throws Error if memory is short.
///
/// An id without a row reads as its first value if one more sighting would admit it, and otherwise
/// as zeros.
class RowTable {
 public:
  /// An id's place in a list that was asked about, and among the ids of the last update.
  struct Updated {
    std::uint32_t asked = 0;
    std::uint32_t in_update = 0;
  };

  /// Empty, at `version`.
  RowTable(const Job& job, const TableLayout& layout, IdRange range, Step version);

  Step version() const { return version_; }
  std::size_t width() const { return layout_.width; }
  /// The floats of a row with its state.
  std::size_t stride() const { return rows_.stride(); }
  /// `ids` and `rows` include what has expired and has not been swept away yet.
  std::size_t ids() const { return index_.size(); }
  std::size_t rows() const { return rows_.in_use() - (snapshot_ ? snapshot_->rows : 0); }
  std::size_t bytes() const;

  /// Copies the weights of the rising `ids`. `version` is this one, the one before an update, or
  /// the next one, which is then right for all but the ids that its update will touch.
  void read(Step version, std::span<const RowId> ids, std::span<float> rows,
            const ThreadPool& threads = ThreadPool()) const;

  /// The same for this version as a checkpoint gives it, where any id without a row is zeros.
  void read_as_saved(std::span<const RowId> ids, std::span<float> rows) const;

  /// Finds the ids of `ids` that the last `update` touched. Their rows are what a read of this
  /// version that came before it has got wrong.
  void find_updated(std::span<const RowId> ids, std::vector<Updated>& updated);
  /// Copies their weights, one row after another.
  void read_updated(std::span<const Updated> updated, std::span<float> rows) const;

  /// Makes the next version, from the gradient of examples that weigh `weight` in all.
  void update(const RowSums& gradient, double weight, const ThreadPool& threads = ThreadPool());

  /// The rows that the last update touched, as they read before it.
  const RowSet& undo() const { return undo_; }
  void set_undo(RowSet undo) { undo_ = std::move(undo); }

  /// Replaces `run` with about `bytes` of the table as it is, starting at `from`. Returns where to
  /// go on, or nothing at the end.
  std::optional<RowId> copy_out(RowId from, std::size_t bytes, RowRun& run) const;
  /// Call before `copy_in`, with about the number of ids to come.
  void reserve(std::size_t ids) { index_.reserve(ids); }
  /// The ids of `run` must be new to the table.
  void copy_in(const RowRun& run);

  /// Begins to set aside what updates overwrite of this version: of all of it if `since` is 0, or
  /// else of what has changed since that version. In a job that follows its data, few changes since
  /// the last snapshot are found without a walk through the table.
  void open_snapshot(Step since);
  /// Replaces `run` with the snapshot's next part, which takes about as long as copying `bytes` and
  /// may be empty. False after the last, and the snapshot is then closed.
  bool read_snapshot(std::size_t bytes, RowRun& run);
  void close_snapshot();
  std::size_t set_aside_bytes() const;

 private:
  using Entry = RowIndex::Entry;

  struct Snapshot {
    Step version = 0;
    Step since = 0;
    /// The ids before this one have been read.
    RowId next = 0;
    /// Entries as they were before an update overwrote them, each with its own copy of the row.
    std::unordered_map<RowId, Entry> set_aside;
    std::size_t rows = 0;
    /// If they are known: rising ids, among which are all that belong to the snapshot.
    std::optional<std::vector<RowId>> ids;
  };

  /// The ids that have been updated after a version.
  struct ChangeLog {
    Step since = 0;
    std::vector<RowId> ids;
  };

  /// What `update_in_place` has found out about an id.
  struct Visit {
    bool is_done = false;
    /// The undo record has its first value.
    bool is_drawn = false;
    /// The change log lacks it.
    bool is_first_change = false;
  };

  /// Ids are sorted but far apart, so each costs two cache misses. This many are looked up
  /// together, so that their misses overlap.
  static constexpr std::size_t kRunIds = 128;
  using Entries = std::array<Entry*, kRunIds>;

  /// Finds a run of ids, and has the processor fetch the first `floats` of their rows.
  Entries look_up(std::span<const RowId> ids, std::size_t floats) const;
  /// Updates the ids that have a live row which no snapshot needs, and marks them in `visits_`.
  /// Threads may run it in parallel.
  void update_in_place(const RowSums& gradient, std::size_t first, std::size_t end);
  /// Updates the ids that `update_in_place` left, which change the index, the pool or the snapshot.
  void update_the_rest(const RowSums& gradient, std::size_t first, std::size_t end);
  void apply(const RowSums& gradient, std::size_t first, std::span<float* const> rows) const;
  /// `entry` is null for an id that has none. True if it shows the id's first value.
  bool show(RowId id, const Entry* entry, Step version, std::span<float> weights) const;
  void draw(RowId id, std::span<float> weights) const;
  /// Counts the occurrences of the id at `place`, and returns its row if it has one now.
  float* admit(const RowSums& gradient, std::size_t place, Entry* entry);
  void sweep();

  void append(const Entry& entry, RowRun& run) const;
  std::uint32_t clone(std::span<const float> row);
  void release(const Entry& entry);

  bool is_newer_than(Step version, const Entry& entry) const;
  bool belongs_to_snapshot(const Entry& entry) const;
  bool is_owed_to_snapshot(const Entry& entry) const;
  void set_aside(const Entry& entry);
  /// Appends what the snapshot has of the entry's id, if anything.
  void take_for_snapshot(const Entry& entry, RowRun& run);
  void log_change(RowId id);

  TableLayout layout_;
  RowOptimizer optimizer_;
  RandomKey first_values_;
  IdRange range_;
  Step version_;
  RowIndex index_;
  RowPool rows_;
  RowSet undo_;
  std::optional<Snapshot> snapshot_;
  /// Nothing unless the job follows its data, or once a walk would be as quick.
  std::optional<ChangeLog> changes_;
  bool logs_changes_;
  /// One for each id of the update under way.
  std::vector<Visit> visits_;
  /// The rows of the last update's ids; null for one that has none.
  std::vector<float*> updated_rows_;
  /// An open hash table of 1 + the places of those ids. It is empty until it is needed.
  std::vector<std::uint32_t> updated_places_;
};

}  // namespace holdfast
