#include "master/plotter.h"

#include <algorithm>
#include <cmath>

#include "core/params/optimizer.h"

namespace holdfast {
namespace {

constexpr Duration kClosestPoints = std::chrono::milliseconds(250);
constexpr Duration kFarthestPoints = std::chrono::seconds(10);
constexpr int kPointsInAge = 180;

}  // namespace

double learning_rate_of(const Job& job, Step step) {
  return learning_rate_at(job.optimizer.learning_rate,
                          schedule_start(job) + std::max<Step>(step, 1) - 1);
}

void Plotter::observe(const Placement& placement, const Progress& progress) {
  const Instant now = context_.now();
  const Totals totals{.step = progress.step,
                      .reading = {.time = now,
                                  .examples = progress.examples,
                                  .loss = progress.loss,
                                  .weight = progress.weight}};
  if (context_.config.model.layout.torch_groups.empty()) {
    learning_rate_ = learning_rate_of(context_.config.job, progress.step);
  } else if (!progress.groups.empty()) {
    learning_rate_ = progress.groups.front().lr;
  }
  const bool is_new = std::exchange(timeline_, placement.timeline) != placement.timeline;
  if (is_new) {
    events_.observer().on_timeline(static_cast<std::uint64_t>(timeline_), placement.origin);
    plotted_ = latest_ = totals;
  }
  if (progress.step <= latest_.step) return;
  // Nobody knows when the first step began, so the first rate counts from here.
  if (latest_.step == placement.origin) {
    plotted_.reading.time = now;
    plotted_.reading.examples = progress.examples;
  }
  latest_ = totals;
  const Duration spacing =
      std::clamp((now - began_) / kPointsInAge, kClosestPoints, kFarthestPoints);
  if (now - plotted_.reading.time >= spacing) plot();
}

void Plotter::plot() {
  const Reading& from = plotted_.reading;
  const Reading& to = latest_.reading;
  if (to.weight <= from.weight) return;
  const double seconds = to_seconds(to.time - from.time);
  events_.observer().on_point(
      {.step = latest_.step,
       .time = events_.unix_time(),
       .loss = (to.loss - from.loss) / (to.weight - from.weight),
       .learning_rate = learning_rate_,
       .examples_per_second =
           seconds > 0 ? static_cast<double>(to.examples - from.examples) / seconds : std::nan(""),
       .step_time = profiler_.take_mean(context_.now())});
  plotted_ = latest_;
}

}  // namespace holdfast
