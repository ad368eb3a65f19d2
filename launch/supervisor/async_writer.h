#pragma once

#include <functional>
#include <memory>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "report/console.h"

namespace holdfast {

/// Does writes in turn on a thread of its own, so that a slow disk or a paused terminal cannot make
/// a process look frozen. Any thread may call it.
class Spool {
 public:
  Spool();
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  Spool(Spool&&) = delete;
  Spool& operator=(Spool&&) = delete;
  /// Drains, and leaves a write that hangs to itself.
  ~Spool();

  /// It is dropped if too many are waiting. It must own what it uses.
  void add(std::function<void()> write);
  /// Gives what has been added a short time to be written.
  void drain();

  /// `log` by way of this spool, which must outlive the result.
  Log wrap(Log log);

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
};

/// A StandardConsole by way of a spool, which must outlive it.
class SpooledConsole final : public Console {
 public:
  SpooledConsole(Spool& spool, bool is_terminal) : spool_(spool), console_(is_terminal) {}

  void say(std::string_view line) override;
  void complain(std::string_view line) override;
  void draw_bar(double fraction, std::string_view caption) override;
  bool is_terminal() const override { return console_.is_terminal(); }

 private:
  Spool& spool_;
  StandardConsole console_;
};

}  // namespace holdfast
