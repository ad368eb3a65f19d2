#include "master/profiler.h"

#include <gtest/gtest.h>

#include "worker/stopwatch.h"

namespace holdfast::profiler_test {
namespace {

using namespace std::chrono_literals;

/// A worker whose steps take 10 ms, of which 1 ms is input and 1 ms the wait for rows.
struct TimedWorker {
  void step(Duration compute) {
    stopwatch.begin_task(version++, now);
    stopwatch.begin_stage(now);
    stopwatch.end_reading(now + 1ms);
    stopwatch.begin_stage(now + 2ms);
    stopwatch.end_task(1, {}, now + 2ms + compute);
    now += 10ms;
  }
  void report_to(Profiler& profiler) {
    WorkerReport report;
    stopwatch.describe(report);
    profiler.hear(identity, report.spent, now);
  }

  Identity identity;
  Stopwatch stopwatch;
  Step version = 0;
  Instant now;
};

TimedWorker worker(std::uint32_t index) {
  return {.identity = {.name = ReplicaName{.index = index}, .incarnation = Incarnation{index + 1}}};
}

void expect_milliseconds(const std::optional<StepTime>& time, std::array<double, 4> expected) {
  ASSERT_TRUE(time);
  for (const StepPart part : kStepParts) {
    EXPECT_NEAR(1000 * (*time)[part], expected.at(static_cast<std::size_t>(part)), 1e-6)
        << to_string(part);
  }
}

TEST(Profiler, TheLastWorkersGapIsTheNetworkAndTheRestIsWaiting) {
  Profiler profiler;
  std::array workers{worker(0), worker(1)};
  for (int round = 0; round < 3; ++round) {
    for (TimedWorker& each : workers) each.report_to(profiler);
    for (int step = 0; step < 5; ++step) {
      workers[0].step(2ms);
      workers[1].step(6ms);
    }
  }
  expect_milliseconds(profiler.take_mean(workers[0].now), {1, 4, 2, 3});
  expect_milliseconds(profiler.recent({.index = 0}), {1, 2, 4, 3});
  expect_milliseconds(profiler.overall({.index = 1}), {1, 6, 0, 3});
  EXPECT_FALSE(profiler.take_mean(workers[0].now));
}

TEST(Profiler, ASparesRestIsNoStepAndRecentTimesForgetOldOnes) {
  Profiler profiler;
  TimedWorker only = worker(0);
  for (const Duration compute : {2ms, 6ms}) {
    only.report_to(profiler);
    for (int step = 0; step < 3; ++step) only.step(compute);
    only.report_to(profiler);
    profiler.take_mean(only.now);
    only.now += 1h;
    only.stopwatch.discard_step();
  }
  expect_milliseconds(profiler.recent({.index = 0}), {1, 6, 0, 3});
  expect_milliseconds(profiler.overall({.index = 0}), {1, 4, 0, 5});
}

}  // namespace
}  // namespace holdfast::profiler_test
