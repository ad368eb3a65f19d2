#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "core/protocol/actor.h"
#include "worker/slice_input.h"

namespace holdfast {

/// Reads what the same lanes will most likely be asked for in the next two tasks, while the servers
/// update. Being two ahead, a task's rows can be pulled while the one before it is computed. Its
/// calls are for the node's thread, and the reads are on the compute thread.
class ReadAheadQueue {
 public:
  /// A task's slices. They belong to the compute thread until `is_read`.
  struct Task {
    SliceInput::Bank bank = SliceInput::Bank::first;
    std::vector<SliceReport> slices;
    /// For the compute thread: nothing went wrong, and no lane had run dry.
    bool is_whole = false;
    bool is_read = false;
    bool has_pulled_rows = false;

    bool has(std::span<const SliceReport> wanted) const;
  };

  /// `context` must outlive the queue. `on_read` is called after each read.
  ReadAheadQueue(Context& context, std::function<void()> on_read)
      : context_(context), on_read_(std::move(on_read)) {}

  /// Fills the queue with what follows `last`. Call it when a task has ended: all reads have too,
  /// and its bank is free.
  void fill(SliceInput& input, std::span<const SliceReport> last);
  /// Null if the queue is empty.
  Task* front() { return size_ > 0 ? &tasks_.at(front_) : nullptr; }
  /// The task lasts until the next `fill`.
  void pop();
  void clear() { size_ = 0; }

 private:
  Context& context_;
  std::function<void()> on_read_;
  /// By bank.
  std::array<Task, 2> tasks_{Task{}, Task{.bank = SliceInput::Bank::second}};
  std::size_t front_ = 0;
  std::size_t size_ = 0;
};

}  // namespace holdfast
