#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "ps/shard_state.h"

namespace holdfast {

/// Writes one shard's checkpoints in the background, one at a time, while training goes on. The
/// dense buffers are held, not copied. The tables are read in runs between updates, and set aside
/// the rows that an update would overwrite before they are read.
///
/// For the node's thread. A write that fails is reported in `status`, and throws nothing.
class Saver {
 public:
  /// `context` and `state` must outlive it. `on_progress` is called after each background task.
  Saver(Context& context, ShardId shard, ShardState& state, std::function<void()> on_progress);
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;
  ~Saver();

  /// Starts to write the newest version, unless a checkpoint is under way. Only the rows that have
  /// changed after `since` are written. The view goes into the files' names, so that a replaced
  /// primary cannot overwrite its successor's files.
  void save(View view, Step since);

  /// Whether the tables have set aside all that they may, so that the next update must wait.
  bool is_behind() const;
  /// Gives up a checkpoint that holds training up and has not moved for `cluster.stuck_seconds`.
  void give_up_if_stuck();

  /// Records that the SaveOrder with `ticket` has been acted on, and came to the version `step`.
  void acknowledge(Ticket ticket, Step step);

  const SaveStatus& status() const { return status_; }
  /// Empty unless a checkpoint was dropped for a number that is not finite, which fails the job.
  const std::string& failure() const { return failure_; }
  /// Whether an order has been acknowledged or a checkpoint has ended since the last call.
  bool take_news() { return std::exchange(has_news_, false); }

 private:
  struct Writing;

  /// Runs `work` in the background, and then writes the next run of rows or finishes.
  void write(std::function<void(Writing&)> work);
  void write_next_run();
  void finish();
  void close_snapshots();

  Context& context_;
  ShardId shard_;
  ShardState& state_;
  std::function<void()> on_progress_;
  SaveStatus status_;
  std::string failure_;
  bool has_news_ = false;
  /// The checkpoint under way. A write that outlives the saver keeps it alive.
  std::shared_ptr<Writing> writing_;
};

}  // namespace holdfast
