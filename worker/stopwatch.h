#pragma once

#include <optional>

#include "core/protocol/control_messages.h"

namespace holdfast {

/// Times a worker's steps. A step is the tasks on one version, and the wait for the next. Only
/// whole steps are counted, so any two reports differ by whole steps.
class Stopwatch {
 public:
  void begin_task(Step version, Instant now);
  /// The rest of the task's time was the wait for its rows.
  void end_task(Duration input, Duration compute, Instant now);
  /// The step under way is no measure of the others.
  void discard_step() { step_.reset(); }

  /// The shortest gap is in one report only.
  TimeSpent report();

 private:
  TimeSpent total_;
  std::optional<TimeSpent> step_;
  std::optional<Step> version_;
  Instant began_;
  std::optional<Instant> idle_since_;
};

}  // namespace holdfast
