#include "fault/checkpoint_interval.h"

#include <gmock/gmock.h>

#include <vector>

namespace holdfast::checkpoint_interval_test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

constexpr std::uint64_t kMegabyte = 1'000'000;

/// A job that saves whenever its interval says so.
struct Saving {
  Instant now;
  CheckpointInterval interval{now};

  /// The minutes that the job waits before each of `count` checkpoints.
  std::vector<double> save(int count, std::uint64_t bytes, Duration took = 0s) {
    std::vector<double> minutes;
    for (int i = 0; i < count; ++i) {
      minutes.push_back(to_seconds(interval.next()) / 60);
      now += interval.next() + took;
      interval.on_saved(bytes, took, now);
    }
    return minutes;
  }
};

TEST(CheckpointInterval, IsAMinuteForASmallModel) {
  EXPECT_THAT(Saving().save(5, 100 * kMegabyte, 6s), testing::Each(1));
}

TEST(CheckpointInterval, DoublesUpToAMinuteForEach100Megabytes) {
  EXPECT_THAT(Saving().save(7, 1000 * kMegabyte), ElementsAre(1, 1, 2, 4, 8, 10, 10));
}

TEST(CheckpointInterval, LeavesAFewHundredCopiesAWeekOfALargeModel) {
  Saving job;
  int copies = 0;
  for (; job.now < Instant(7 * 24h); ++copies) job.save(1, 50'000 * kMegabyte);
  EXPECT_EQ(job.interval.next(), 30min);
  EXPECT_EQ(copies, 341);
}

TEST(CheckpointInterval, GrowsWithSlowWritesButNotWithOne) {
  Saving job;
  job.save(30, kMegabyte, 1s);
  EXPECT_THAT(job.save(4, kMegabyte, 30s), ElementsAre(1, 1, 5, 5));
  EXPECT_THAT(job.save(2, kMegabyte, 1s), ElementsAre(5, 1));
}

TEST(CheckpointInterval, StartsShortAgainAfterASetback) {
  Saving job;
  job.save(20, 1000 * kMegabyte);
  job.interval.on_setback(job.now);
  EXPECT_THAT(job.save(4, 1000 * kMegabyte), ElementsAre(1, 1, 2, 4));
}

}  // namespace
}  // namespace holdfast::checkpoint_interval_test
