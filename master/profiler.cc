#include "master/profiler.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace holdfast {
namespace {

constexpr Duration kSettleEvery = 2 * kHeartbeat;
constexpr double kMemorySeconds = 5;

StepTime split(const TimeSpent& from, const TimeSpent& to, Duration exchange) {
  const Duration gaps = to.gaps - from.gaps;
  const Duration exchanges =
      std::min(gaps, exchange * static_cast<Duration::rep>(to.steps - from.steps));
  StepTime time;
  time[StepPart::input] = to_seconds(to.input - from.input);
  time[StepPart::compute] = to_seconds(to.compute - from.compute);
  time[StepPart::waiting] = to_seconds(gaps - exchanges);
  time[StepPart::network] = to_seconds(to.rows - from.rows + exchanges);
  return time;
}

}  // namespace

void Profiler::Sum::add(const Sum& other) {
  time += other.time;
  steps += other.steps;
}

std::optional<StepTime> Profiler::Sum::mean() const {
  return steps > 0 ? std::optional(time * (1 / steps)) : std::nullopt;
}

void Profiler::hear(const Identity& worker, const TimeSpent& spent, Instant now) {
  WorkerTimes& times = workers_[*worker.name];
  // The first report that a new master gets may cover hours.
  if (std::exchange(times.incarnation, worker.incarnation) != worker.incarnation) {
    times.settled = spent;
  }
  times.latest = spent;
  if (const std::optional<Duration> gap = spent.shortest_gap) {
    shortest_gap_ = std::min(*gap, shortest_gap_.value_or(*gap));
  }
  if (now - settled_at_ >= kSettleEvery) settle(now);
}

std::optional<StepTime> Profiler::take_mean(Instant now) {
  settle(now);
  return std::exchange(untaken_, {}).mean();
}

void Profiler::settle(Instant now) {
  settled_at_ = now;
  if (!shortest_gap_) return;
  const Duration exchange = std::min(*shortest_gap_, earlier_gap_.value_or(*shortest_gap_));
  earlier_gap_ = std::exchange(shortest_gap_, std::nullopt);
  for (auto& [name, times] : workers_) {
    const TimeSpent from = std::exchange(times.settled, times.latest);
    if (times.latest.steps <= from.steps) continue;
    const Sum news{.time = split(from, times.latest, exchange),
                   .steps = static_cast<double>(times.latest.steps - from.steps)};
    const double kept =
        std::exp(-to_seconds(now - std::exchange(times.settled_at, now)) / kMemorySeconds);
    times.recent = {.time = times.recent.time * kept, .steps = times.recent.steps * kept};
    times.recent.add(news);
    times.overall.add(news);
    untaken_.add(news);
  }
}

std::optional<StepTime> Profiler::recent(ReplicaName worker) const {
  const auto found = workers_.find(worker);
  return found == workers_.end() ? std::nullopt : found->second.recent.mean();
}

std::optional<StepTime> Profiler::overall(ReplicaName worker) const {
  const auto found = workers_.find(worker);
  return found == workers_.end() ? std::nullopt : found->second.overall.mean();
}

}  // namespace holdfast
