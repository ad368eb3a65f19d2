#include "worker/stopwatch.h"

#include <algorithm>
#include <utility>

namespace holdfast {

void Stopwatch::begin_task(Step version, Instant now) {
  const std::optional<Instant> idle_since = std::exchange(idle_since_, std::nullopt);
  began_ = now;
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

void Stopwatch::end_task(Duration input, Duration compute, Instant now) {
  idle_since_ = now;
  if (!step_) return;
  step_->input += input;
  step_->compute += compute;
  step_->rows += std::max(now - began_ - input - compute, Duration{});
}

TimeSpent Stopwatch::report() {
  const TimeSpent spent = total_;
  total_.shortest_gap.reset();
  return spent;
}

}  // namespace holdfast
