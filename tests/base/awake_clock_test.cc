#include "core/base/awake_clock.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <thread>

#include "tests/support/suspension.h"

namespace holdfast::awake_clock_test {
namespace {

using namespace std::chrono_literals;

TEST(AwakeClock, CountsShortGapsInFullAndALongOneAsOneReading) {
  const Instant start{1h};
  AwakeClock clock(start);
  EXPECT_EQ(clock.read(start + 200ms), start + 200ms);
  EXPECT_EQ(clock.read(start + 24h), start + 250ms);
  EXPECT_EQ(clock.read(start + 24h + 7ms), start + 257ms);
}

TEST(AwakeTime, LeavesOutASuspension) { EXPECT_GT(time_left_out(awake_now), kLeastSuspension); }

/// A busy machine may keep the whole process from running, so one success is enough.
bool counts_a_long_sleep() {
  constexpr Duration kSleep = 2 * AwakeClock::kLongestGap;
  for (int attempt = 0; attempt < 50; ++attempt) {
    const Instant before = awake_now();
    std::this_thread::sleep_for(kSleep);
    if (awake_now() - before >= kSleep) return true;
  }
  return false;
}

TEST(AwakeTime, RunsOnWhileItsCallerBlocks) { EXPECT_TRUE(counts_a_long_sleep()); }

TEST(AwakeTime, RunsOnInAFork) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer lets no fork of a process with threads start one";
#endif
  awake_now();
  EXPECT_EXIT(std::_Exit(counts_a_long_sleep() ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST(AwakeTime, AWaitGoesOnAfterASuspensionAndEndsAtItsTimeout) {
  const Instant before = awake_now();
  bool is_first = true;
  EXPECT_FALSE(wait_awake(kLeastSuspension, [&](Duration left) {
    if (std::exchange(is_first, false)) {
      suspend_this_process();
    } else {
      std::this_thread::sleep_for(left);
    }
    return false;
  }));
  EXPECT_GE(awake_now() - before, kLeastSuspension);
}

}  // namespace
}  // namespace holdfast::awake_clock_test
