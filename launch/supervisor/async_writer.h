#pragma once

#include <functional>
#include <memory>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "report/console.h"

namespace holdfast {

/// Does writes in turn on a thread of its own, so that a slow disk or a paused terminal cannot make
/// a process look frozen. Any thread may call it.
class AsyncWriter {
 public:
  AsyncWriter();
  AsyncWriter(const AsyncWriter&) = delete;
  AsyncWriter& operator=(const AsyncWriter&) = delete;
  AsyncWriter(AsyncWriter&&) = delete;
  AsyncWriter& operator=(AsyncWriter&&) = delete;
  /// Drains the queue, and abandons a write that hangs.
  ~AsyncWriter();

  /// `write` is dropped if too many are waiting. It must own what it uses.
  void add(std::function<void()> write);
  /// Gives what has been added a short time to be written.
  void drain();

  /// A Log that calls `log` on this writer's thread. The writer must outlive the result.
  Log wrap(Log log);

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
};

/// A StandardConsole that writes through an AsyncWriter, which must outlive it.
class AsyncConsole final : public Console {
 public:
  AsyncConsole(AsyncWriter& writer, bool is_terminal) : writer_(writer), console_(is_terminal) {}

  void say(std::string_view line) override;
  void complain(std::string_view line) override;
  void draw_bar(double fraction, std::string_view caption) override;
  bool is_terminal() const override { return console_.is_terminal(); }

 private:
  AsyncWriter& writer_;
  StandardConsole console_;
};

}  // namespace holdfast
