#include "fault/stragglers.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "core/base/text.h"

namespace holdfast {
namespace {

using namespace std::chrono_literals;

/// A busy host delays any process for this long now and then.
constexpr Duration kShortestLateness = 1s;
constexpr Duration kPaceInterval = 2s;
/// One slow interval may be a single hiccup.
constexpr std::uint32_t kSlowIntervals = 2;
constexpr Duration kFirstQuarantine = 5s;

Duration lower_median(std::vector<Duration> times) {
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

Duration doubled(Duration duration, std::uint32_t times) {
  return duration * (1 << std::min(times, 6U));
}

}  // namespace

std::optional<Straggler> Stragglers::find_absent(std::span<const LaneHolder> holders,
                                                 Duration step_time, Instant now) {
  for (const LaneHolder& holder : holders) {
    if (const Duration silence = now - holder.worker->heard;
        step_time > Duration{} && silence > std::max(kShortestLateness, step_time)) {
      return Straggler{.worker = holder.worker, .cause = "stopped answering", .held_up = silence};
    }
    if (holder.worker->work.unreachable) {
      return Straggler{.worker = holder.worker, .cause = "could not reach a server"};
    }
  }
  return std::nullopt;
}

std::optional<Straggler> Stragglers::check_late(const LaneHolder& late, Duration late_for,
                                                Duration step_time,
                                                std::span<const LaneHolder> holders) {
  if (step_time == Duration{}) return std::nullopt;
  std::vector<Duration> slice_times;
  for (const LaneHolder& holder : holders) {
    const WorkerReport& work = holder.worker->work;
    if (work.slices > 0) slice_times.emplace_back(work.computed_for / work.slices);
  }
  if (slice_times.empty()) return std::nullopt;
  const Duration usual = lower_median(slice_times);
  // The timeout grows for a worker that is at work, or slices that are slow by nature would go from
  // worker to worker for ever.
  const std::uint32_t doublings =
      late.worker->work.busy_for > late_for / 2 ? late.worker->quarantines : 0;
  const Duration allowed =
      std::max<Duration>(kShortestLateness, 4 * std::max<Duration>(step_time, usual * late.lanes));
  if (late_for < doubled(allowed, doublings)) return std::nullopt;
  return Straggler{
      .worker = late.worker,
      .cause = fmt::format("was slow (it kept a step waiting for {})", to_string(late_for)),
      .held_up = late_for};
}

std::optional<Straggler> Stragglers::find_slow(std::span<const LaneHolder> holders,
                                               std::size_t able, Instant now) {
  if (now - interval_began_ < kPaceInterval) return std::nullopt;
  interval_began_ = now;

  std::map<Incarnation, Pace> paces;
  std::vector<Duration> slice_times;
  std::size_t lanes = 0;
  for (const LaneHolder& holder : holders) {
    const WorkerReport& work = holder.worker->work;
    const Pace last = paces_[holder.worker->identity.incarnation];
    Pace& pace =
        paces[holder.worker->identity.incarnation] = {.slices = work.slices,
                                                      .computed_for = work.computed_for,
                                                      .slow_intervals = last.slow_intervals};
    if (work.slices > last.slices) {
      pace.slice_time = (work.computed_for - last.computed_for) / (work.slices - last.slices);
      slice_times.push_back(pace.slice_time);
    }
    lanes += holder.lanes;
  }
  paces_ = std::move(paces);
  if (slice_times.size() < 2 || able < 2) return std::nullopt;

  const Duration usual = std::max<Duration>(lower_median(slice_times), 1ms);
  const std::size_t lanes_without_one = (lanes + able - 2) / (able - 1);
  std::optional<Straggler> found;
  for (const LaneHolder& holder : holders) {
    Pace& pace = paces_[holder.worker->identity.incarnation];
    const bool is_slow = pace.slice_time > 3 * usual &&
                         pace.slice_time * holder.lanes > 2 * usual * lanes_without_one;
    pace.slow_intervals = is_slow ? pace.slow_intervals + 1 : 0;
    if (pace.slow_intervals < kSlowIntervals) continue;
    found = {.worker = holder.worker,
             .cause = fmt::format("was slow ({} a slice, where others took {})",
                                  to_string(pace.slice_time), to_string(usual))};
  }
  return found;
}

bool may_leave_quarantine(const Replica& replica, Instant now) {
  return now - *replica.quarantined_at > doubled(kFirstQuarantine, replica.quarantines - 1) &&
         replica.is_responsive(now) && replica.work.busy_for < kShortestLateness;
}

}  // namespace holdfast
