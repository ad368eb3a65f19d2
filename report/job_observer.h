#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/provider/eval_image.h"
#include "report/status.h"

namespace holdfast {

/// Training from the previous point up to `step`. All times here are in seconds since 1970.
struct CurvePoint {
  Step step = 0;
  double time = 0;
  double loss = 0;
  double learning_rate = 0;
  /// Not a number if it is not known.
  double examples_per_second = 0;
  std::optional<StepTime> step_time;
};

/// A recovery or a warning.
struct Incident {
  double time = 0;
  /// The line that the console got.
  std::string text;
  /// Who was lost; nothing for a warning.
  std::optional<ReplicaName> replica;
  Step step = 0;
  double paused_seconds = 0;
};

/// Receives what the job's curves and its page show. The master tells it what happens and asks it
/// nothing, so it cannot affect a decision. This base class ignores every call.
///
/// No call throws. All but `on_end` come from the master's thread, and do not block.
class JobObserver {
 public:
  virtual ~JobObserver() = default;

  /// Every master of a run names the same time.
  virtual void on_run(double /*started*/) {}
  /// Training is on a timeline that began at step `origin`. Every master names it again.
  virtual void on_timeline(std::uint64_t /*timeline*/, Step /*origin*/) {}
  virtual void on_status(const Status& /*status*/) {}
  virtual void on_point(const CurvePoint& /*point*/) {}
  virtual void on_evaluation(const Evaluated& /*evaluation*/,
                             std::span<const EvalImage> /*images*/) {}
  virtual void on_checkpoint(Step /*step*/) {}
  virtual void on_incident(const Incident& /*incident*/) {}
  /// Waits, for a few seconds at most, until all is saved.
  virtual void on_end(const Status& /*status*/) {}
};

}  // namespace holdfast
