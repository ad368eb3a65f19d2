#pragma once

#include <map>
#include <optional>

#include "core/protocol/control_messages.h"
#include "report/step_time.h"

namespace holdfast {

/// Works out where the workers' time goes, from the totals in their reports.
///
/// A worker cannot tell what it waits for between two steps. But the last worker to finish waited
/// for no other, so the shortest gap of any worker is what the exchange itself takes, and the rest
/// of each gap is waiting.
class Profiler {
 public:
  void hear(const Identity& worker, const TimeSpent& spent, Instant now);
  /// The mean of all steps reported since the last call.
  std::optional<StepTime> take_mean(Instant now);

  /// The worker's mean over about the last ten seconds of its training.
  std::optional<StepTime> recent(ReplicaName worker) const;
  /// The worker's mean over all that this master has seen.
  std::optional<StepTime> overall(ReplicaName worker) const;

 private:
  struct Sum {
    StepTime time;
    double steps = 0;

    void add(const Sum& other);
    std::optional<StepTime> mean() const;
  };

  struct WorkerTimes {
    Incarnation incarnation = Incarnation::none;
    TimeSpent settled;
    TimeSpent latest;
    Instant settled_at;
    Sum recent;
    Sum overall;
  };

  void settle(Instant now);

  std::map<ReplicaName, WorkerTimes> workers_;
  Instant settled_at_;
  /// The shortest gap since `settled_at_`, and that of the period before: the reports of one slow
  /// step may fall on both sides.
  std::optional<Duration> shortest_gap_;
  std::optional<Duration> earlier_gap_;
  Sum untaken_;
};

}  // namespace holdfast
