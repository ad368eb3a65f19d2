#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "checkpoint/live_table.h"
#include "checkpoint/manifest.h"
#include "core/provider/provider.h"

namespace holdfast {

/// The weights of a job in memory, from one checkpoint to the next. The first is read whole, and of
/// later ones the dense weights and the rows that changed. All versions share one copy of the
/// tables, and none depends on a file. For one thread, though any may use the versions. Calls
/// block.
class LiveWeights {
 public:
  /// A long load reads the job's newest manifest this often, since a manifest names only so many of
  /// its ancestors. `store` must outlive this object, but not its versions.
  LiveWeights(const Store& store, ParameterLayout layout,
              Duration look_every = std::chrono::seconds(2));

  /// Whether `advance` can take this checkpoint: it is the last one, or continues that.
  bool can_advance_to(const Manifest& manifest) const;
  /// About how much memory the first `advance` takes.
  std::uint64_t bytes_to_load(const Manifest& manifest) const;

  /// The weights of a checkpoint. Throws Error, such as DamagedCheckpoint, and the earlier versions
  /// are then as they were. A first load that has failed goes on where it stopped, also with a
  /// later checkpoint.
  std::shared_ptr<WeightReader> advance(const Manifest& manifest);
  /// Frees what only the versions that nobody holds needed. False if an earlier version than the
  /// newest is still held. Throws Error if memory is short.
  bool tidy();

  /// By all calls so far.
  std::uint64_t rows_read() const { return rows_read_; }
  std::uint64_t table_rows() const;
  std::uint64_t table_bytes() const;

 private:
  using Tables = std::deque<LiveTable>;
  class Version;

  /// How far the first load has come with a table.
  struct Loaded {
    /// The ids up to this one have been read, if any have.
    std::optional<RowId> last;
    /// They have all changes up to this step.
    Step step = 0;
  };
  struct Earlier {
    std::weak_ptr<WeightReader> version;
    /// The step of the version after it.
    Step next = 0;
  };

  void load_table(const Store& files, const Manifest& manifest, std::size_t index);
  /// Calls `take` with the rows in `range` that changed after `since`, a bounded number at a time,
  /// and the last id that it has passed.
  void read_rows(const Store& files, const Manifest& manifest, const TableLayout& table,
                 IdRange range, Step since,
                 const std::function<void(const StampedRows&, RowId)>& take);
  void note_descendant();

  const Store& store_;
  ParameterLayout layout_;
  Duration look_every_;
  Instant last_look_;
  std::shared_ptr<Tables> tables_;
  std::vector<Loaded> loaded_;

  // The last checkpoint that the tables may have rows of, and the newest that is known to continue
  // it.
  std::optional<std::uint64_t> identity_;
  std::optional<std::uint64_t> descendant_;
  Step step_ = 0;
  /// Null until the first load is complete.
  std::shared_ptr<WeightReader> newest_;
  /// Oldest first. How long their readers hold them bounds this.
  std::deque<Earlier> earlier_;
  std::uint64_t rows_read_ = 0;
};

}  // namespace holdfast
