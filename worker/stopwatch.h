#pragma once

#include <optional>

#include "core/protocol/control_messages.h"

namespace holdfast {

/// Times a worker's steps. A step is the tasks on one version, and the wait for the next. Only
/// whole steps are counted, so any two reports differ by whole steps.
class Stopwatch {
 public:
  void begin_task(Step version, Instant now);
  /// Reading or computing begins. The wait for rows between the two is no work, and does not count.
  void begin_stage(Instant now) { stage_began_ = now; }
  /// Nor does a wait for rows within the computing stage.
  void leave_out(Duration waited) { stage_began_ += waited; }
  void end_reading(Instant now) { read_for_ = stage_time(now); }
  /// `slices` leaves out those of lanes that have run dry: they take no time, and would make the
  /// workers that still have examples look slow. `read_meanwhile` is the part of the computing
  /// stage that went on reading.
  void end_task(std::size_t slices, Duration read_meanwhile, Instant now);

  Duration stage_time(Instant now) const { return now - stage_began_; }
  /// The last task's time for one slice.
  Duration slice_time() const { return slice_time_; }
  /// Leaves the current step out of the totals, since it is not typical.
  void discard_step() { step_.reset(); }

  /// Fills in the report's times. The shortest gap is in one report only.
  void describe(WorkerReport& report);

 private:
  TimeSpent total_;
  std::uint64_t slices_ = 0;
  Duration computed_for_{};
  Duration slice_time_{};
  std::optional<TimeSpent> step_;
  std::optional<Step> version_;
  Instant began_;
  Instant stage_began_;
  Duration read_for_{};
  std::optional<Instant> idle_since_;
};

}  // namespace holdfast
