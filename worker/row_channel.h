#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "core/base/rows.h"
#include "core/params/layout.h"
#include "core/protocol/shard_client.h"

namespace holdfast {

/// Lets the compute thread get rows in the middle of a slice. Only the node's thread has links, so
/// that pulls them. It also keeps the deadline, and must answer or close in the end.
class RowChannel {
 public:
  /// `wake` is called on the compute thread, and makes the node call `take_request` soon.
  explicit RowChannel(std::function<void()> wake) : wake_(std::move(wake)) {}

  /// For the compute thread. Waits for the shards' answers to `lookups`, which last until the next
  /// call or the end of the task. Throws Error if the channel is closed, or comes to be.
  std::span<const ShardRows> pull(const std::vector<Lookup>& lookups);

  // For the node's thread.

  /// Begins a task.
  void open();
  /// Gives each request once, and otherwise null. It lasts until `answer` or `close`.
  const std::vector<Lookup>* take_request();
  /// Answers the request that was taken. The caller keeps `shards` as `pull` promises.
  void answer(std::span<const ShardRows> shards);
  /// Refuses the waiting request, and all later ones of the task.
  void close();
  /// Whether a request of the task was refused, so that what it has computed is of no use.
  bool has_refused() const;

 private:
  enum class State : std::uint8_t { idle, asked, taken, closed, refused };

  std::function<void()> wake_;
  /// Guards all that follows.
  mutable std::mutex mutex_;
  std::condition_variable settled_;
  State state_ = State::idle;
  const std::vector<Lookup>* request_ = nullptr;
  std::span<const ShardRows> answer_;
};

/// Copies the shards' answers to a pull of rows into the lookups, by slice and table, that asked.
void copy_rows(std::span<const TableLayout> tables, std::span<const ShardRows> shards,
               std::span<std::vector<Lookup>> slices);

}  // namespace holdfast
