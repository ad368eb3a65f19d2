#pragma once

#include <functional>
#include <memory>

#include "ps/shard_state.h"

namespace holdfast {

/// Writes one shard's checkpoints behind training, one at a time. The dense part is a snapshot of
/// two pointers. The tables are read run by run between updates, and set aside what an update would
/// overwrite too soon.
class Saver {
 public:
  /// `state` must outlive it. `on_progress` is called whenever a write has ended.
  Saver(Context& context, ShardId shard, ShardState& state, std::function<void()> on_progress);
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;
  ~Saver();

  /// Starts to write the newest version, unless another write is under way: of the rows, those
  /// that have changed after `since`. The view goes into the files' names, so that a deposed
  /// primary cannot overwrite its successor's.
  void save(View view, Step since);

  /// Whether the tables have set aside all that they may, so that the next update must wait.
  bool is_behind() const;
  /// Gives up a checkpoint that holds training up and has not moved for `cluster.stuck_seconds`.
  void watch();

  /// Records that an order has been acted on.
  void acknowledge(Ticket ticket, Step step);

  const SaveStatus& status() const { return status_; }
  /// Set if a snapshot held a number that is not finite. It was not written.
  const std::string& failure() const { return failure_; }
  /// Whether a write has ended since the last call.
  bool take_news() { return std::exchange(has_news_, false); }

 private:
  struct Writing;

  /// Runs `work` in the background, and then goes on.
  void write(std::function<void(Writing&)> work);
  void go_on();
  void conclude();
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
