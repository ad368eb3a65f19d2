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

#include "data/lanes/round_reader.h"

namespace holdfast {

struct WindowId {
  std::uint64_t epoch = 0;
  std::uint32_t team = 0;
  std::uint64_t round = 0;
  /// Counts the windows of the round.
  std::uint64_t part = 0;

  auto operator<=>(const WindowId&) const = default;
};

/// Reads windows on a thread of its own. It keeps the window that each lane is in and the one that
/// follows it, and no others. If those two are all the data, each epoch deals the same blocks anew
/// without reading them again. One thread at a time may use it.
class WindowCache {
 public:
  /// `has_epochs`: after the last window comes the first of the next epoch. `source` and `writer`
  /// must outlive it.
  WindowCache(const RecordSource& source, const EntryWriter& writer, const LanePlan& plan,
              bool has_epochs);

  const LanePlan& plan() const { return plan_; }

  /// Waits for as long as storage takes, whose calls have deadlines of their own or are watched
  /// through `Dataset::waiting_for`. Throws what reading threw.
  std::shared_ptr<const Window> get(std::uint32_t lane, WindowId id);

  /// The team's next window in the same epoch.
  std::optional<WindowId> after(WindowId id, const Window& window) const;

 private:
  struct Slot {
    WindowId id;
    /// Until it is read: the part before it, if that is at hand.
    std::shared_ptr<Slot> earlier;
    /// Ready for the next part. Only the reading thread touches it.
    std::unique_ptr<RoundReader> reader;
    std::shared_ptr<const Window> window;
    std::exception_ptr error;
  };

  /// What a lane keeps alive.
  struct Lock {
    std::shared_ptr<Slot> current;
    std::shared_ptr<Slot> next;
    std::uint64_t last_used = 0;
  };

  std::shared_ptr<Slot> find(WindowId id) const;
  std::shared_ptr<Slot> order(WindowId id);
  void work(const std::stop_token& stop);
  Window read(Slot& slot, const std::stop_token& stop);

  const RecordSource& source_;
  const EntryWriter& writer_;
  LanePlan plan_;
  bool has_epochs_;
  /// Only the reading thread touches it.
  KeptBlocks kept_;

  /// By lane.
  std::map<std::uint32_t, Lock> holds_;
  std::uint64_t calls_ = 0;

  /// Guards the queue, and each slot's window and error.
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::weak_ptr<Slot>> queue_;
  std::jthread thread_;
};

}  // namespace holdfast
