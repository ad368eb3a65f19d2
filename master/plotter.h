#pragma once

#include <optional>

#include "master/profiler.h"
#include "report/event_log.h"
#include "report/meter.h"

namespace holdfast {

/// The rate that the job's `[optimizer]` gives the update that makes version `step`.
double learning_rate_of(const Job& job, Step step);

/// Turns training's running totals into the points of its curves: four a second at first, and one
/// in ten seconds after half an hour. Each is the exact mean since the one before.
class Plotter {
 public:
  /// The event log's JobObserver gets the points.
  Plotter(Context& context, EventLog& event_log, Profiler& profiler)
      : context_(context), events_(event_log), profiler_(profiler), began_(context.now()) {}

  /// Cheap enough for every report.
  void observe(const Placement& placement, const Progress& progress);
  /// Plots what has been observed since the last point.
  void plot();
  /// The rate of the last update that was observed: of its first group, for a PyTorch optimizer.
  double learning_rate() const { return learning_rate_; }

 private:
  struct Totals {
    Step step = 0;
    Reading reading;
  };

  Context& context_;
  EventLog& events_;
  Profiler& profiler_;
  Instant began_;
  Timeline timeline_ = Timeline::none;
  Totals plotted_;
  Totals latest_;
  double learning_rate_ = 0;
};

}  // namespace holdfast
