#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "core/base/clock.h"

namespace holdfast {

/// Makes small writes on a thread of its own, and merges those to one name that come too close
/// together. Any thread may call it. A write that fails is dropped, and its error is thrown by the
/// next `replace`, `append` or `settle` of that name.
class WriteBehind {
 public:
  struct Change {
    /// Replaces the file, before the lines are added.
    std::optional<std::string> text;
    std::string lines;

    bool empty() const { return !text && lines.empty(); }
  };
  using Apply = std::function<void(const std::string& name, const Change& change)>;

  WriteBehind(Apply apply, Duration spacing) : apply_(std::move(apply)), spacing_(spacing) {}
  WriteBehind(const WriteBehind&) = delete;
  WriteBehind& operator=(const WriteBehind&) = delete;
  WriteBehind(WriteBehind&&) = delete;
  WriteBehind& operator=(WriteBehind&&) = delete;
  /// Waits for the write under way, and drops the rest.
  ~WriteBehind();

  void replace(std::string_view name, std::string text);
  /// Throws Error if too much is waiting already.
  void append(std::string_view name, std::string_view lines);

  /// Hurries what is waiting for this file or folder, and waits as long as `apply` takes.
  void settle(std::string_view name);
  /// Drops what is waiting for this file or folder, and waits for the write under way.
  void discard(std::string_view name);
  /// Hurries everything, and waits for at most `timeout`.
  void flush(Duration timeout);

 private:
  struct Slot {
    Change waiting;
    Instant due;
    bool is_hurried = false;
    bool is_writing = false;
    std::exception_ptr error;
  };

  Slot& slot_for(std::string_view name);
  void hurry(std::string_view name);
  bool is_settled(std::string_view name) const;
  void work();

  Apply apply_;
  Duration spacing_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, Slot> slots_;
  bool is_ending_ = false;
  /// Started by the first write.
  std::jthread thread_;
};

}  // namespace holdfast
