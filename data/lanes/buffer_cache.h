#pragma once

#include <compare>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "data/lanes/buffer_filler.h"

namespace holdfast {

struct BufferId {
  std::uint64_t epoch = 0;
  std::uint32_t group = 0;
  std::uint64_t block_set = 0;
  /// Counts the buffers of the block set.
  std::uint64_t part = 0;

  auto operator<=>(const BufferId&) const = default;
};

/// Fills shuffle buffers on a thread of its own. It keeps the buffer that each lane is in and the
/// one that follows it, and no others. If those two are all the data, each epoch regroups the same
/// blocks without reading them again. One thread at a time may use it.
class BufferCache {
 public:
  /// `has_epochs`: after the last buffer comes the first of the next epoch. `source` and `writer`
  /// must outlive it.
  BufferCache(const RecordSource& source, const EntryWriter& writer, const LanePlan& plan,
              bool has_epochs);

  const LanePlan& plan() const { return plan_; }

  /// Waits for as long as storage takes, whose calls have deadlines of their own or are watched
  /// through `Dataset::waiting_for`. Throws what reading threw.
  std::shared_ptr<const ShuffleBuffer> get(std::uint32_t lane, BufferId id);

  /// The group's next buffer in the same epoch.
  std::optional<BufferId> after(BufferId id, const ShuffleBuffer& buffer) const;

 private:
  struct Slot {
    BufferId id;
    /// Until it is read: the part before it, if that is in memory.
    std::shared_ptr<Slot> earlier;
    /// Ready to fill the next part. Only the reading thread touches it.
    std::unique_ptr<BufferFiller> filler;
    std::shared_ptr<const ShuffleBuffer> buffer;
    std::exception_ptr error;
  };

  /// The buffers that a lane keeps alive.
  struct LaneSlots {
    std::shared_ptr<Slot> current;
    std::shared_ptr<Slot> next;
    std::uint64_t last_used = 0;
  };

  std::shared_ptr<Slot> find(BufferId id) const;
  std::shared_ptr<Slot> enqueue(BufferId id);
  void work(const std::stop_token& stop);
  ShuffleBuffer read(Slot& slot, const std::stop_token& stop);

  const RecordSource& source_;
  const EntryWriter& writer_;
  LanePlan plan_;
  bool has_epochs_;
  /// Only the reading thread touches it.
  KeptBlocks kept_;

  /// By lane.
  std::map<std::uint32_t, LaneSlots> lanes_;
  std::uint64_t calls_ = 0;

  /// Guards the queue, and each slot's buffer and error.
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::weak_ptr<Slot>> queue_;
  std::jthread thread_;
};

}  // namespace holdfast
