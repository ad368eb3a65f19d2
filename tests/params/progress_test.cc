#include "core/params/progress.h"

#include <gmock/gmock.h>

#include "core/params/divisor.h"

namespace holdfast::progress_test {
namespace {

std::vector<std::uint32_t> shares(const Progress& progress) {
  std::vector<std::uint32_t> examples(progress.cursors.size());
  for (std::size_t lane = 0; lane < examples.size(); ++lane) {
    examples[lane] = next_request(progress, lane_at(lane)).examples;
  }
  return examples;
}

SliceReport slice(std::size_t lane, bool dry) {
  return {.request = {.lane = lane_at(lane)}, .next = {.taken = 1, .dry = dry}, .examples = 1};
}

TEST(Progress, SlicesAreEqualToWithinOneExample) {
  const Progress progress = initial_progress({.batch_size = 11, .slices = 4});
  EXPECT_THAT(shares(progress), testing::ElementsAre(3, 3, 3, 2));
}

TEST(Progress, NewBatchingWaitsUntilEveryLaneIsDry) {
  Progress progress = initial_progress({.batch_size = 2, .slices = 2});
  const TrainSpec resumed{.batch_size = 9, .slices = 3};
  advance(progress, std::array{slice(0, true), slice(1, false)}, resumed, {});
  adopt_batching(progress, resumed);
  EXPECT_EQ(progress.epoch, 0);
  EXPECT_THAT(shares(progress), testing::ElementsAre(1, 1));

  advance(progress, std::array{slice(1, true)}, resumed, {});
  EXPECT_EQ(progress.step, 2);
  EXPECT_EQ(progress.examples, 3);
  EXPECT_THAT(progress.cursors, testing::Each(Cursor{.epoch = 1}));
  EXPECT_THAT(shares(progress), testing::ElementsAre(3, 3, 3));
}

TEST(Progress, WhicheverLimitComesFirstEndsTheJob) {
  const TrainSpec train{.epochs = 2, .max_steps = 10};
  EXPECT_FALSE(is_finished(9, 1, train));
  EXPECT_TRUE(is_finished(10, 1, train));
  EXPECT_TRUE(is_finished(9, 2, train));
}

TEST(Divisor, DampsOnlyAHandfulThatIsLeftOver) {
  const Progress progress{.epoch = 3, .batch_size = 1024};
  const auto divisor = [&](std::uint32_t examples, std::uint64_t taken) {
    const SliceReport slice{.request = {.from = {.epoch = 3, .taken = taken}},
                            .examples = examples,
                            .weight = 2.0 * examples};
    return divisor_of(progress, {&slice, 1}, {});
  };
  EXPECT_EQ(divisor(100, 5000), 200);
  EXPECT_EQ(divisor(4, 5000), 128);
  EXPECT_EQ(divisor(4, 0), 8);
  EXPECT_EQ(divisor(0, 5000), 0);
}

}  // namespace
}  // namespace holdfast::progress_test
