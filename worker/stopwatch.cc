#include "worker/stopwatch.h"

#include <algorithm>
#include <utility>

namespace holdfast {

void Stopwatch::begin_task(Step version, Instant now) {
  const std::optional<Instant> idle_since = std::exchange(idle_since_, std::nullopt);
  began_ = now;
  read_for_ = {};
  if (std::exchange(version_, version) == version) return;
  if (step_ && idle_since) {
    const Duration gap = now - *idle_since;
    ++total_.steps;
    total_.input += step_->input;
    total_.compute += step_->compute;
    total_.rows += step_->rows;
    total_.gaps += gap;
    total_.shortest_gap = std::min(gap, total_.shortest_gap.value_or(gap));
  }
  step_ = TimeSpent{};
}

void Stopwatch::end_task(std::size_t slices, Duration read_meanwhile, Instant now) {
  const Duration took = read_for_ + stage_time(now);
  if (slices > 0) {
    slices_ += slices;
    computed_for_ += took;
    slice_time_ = took / slices;
  }
  idle_since_ = now;
  if (!step_) return;
  const Duration input = read_for_ + read_meanwhile;
  step_->input += input;
  step_->compute += took - input;
  step_->rows += std::max(now - began_ - took, Duration{});
}

void Stopwatch::describe(WorkerReport& report) {
  report.slices = slices_;
  report.computed_for = computed_for_;
  report.spent = total_;
  total_.shortest_gap.reset();
}

}  // namespace holdfast
