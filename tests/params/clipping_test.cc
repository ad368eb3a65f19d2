#include "core/params/clipping.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <vector>

#include "core/base/random.h"

namespace holdfast::clipping_test {
namespace {

using Floats = std::vector<float>;
using Limits = std::numeric_limits<float>;
using testing::ElementsAre;

constexpr std::size_t kBlock = 64;
constexpr std::size_t kSize = 7 * kBlock;

/// The statistic begins within the second block, and ends within the third.
ParameterLayout layout_with_statistic() {
  return {.tensors = {{.name = "a", .shape = {80}},
                      {.name = "mean", .shape = {64}, .offset = 80, .is_statistic = true},
                      {.name = "b", .shape = {kSize - 144}, .offset = 144}},
          .size = kSize};
}

bool is_statistic(std::size_t index) { return index >= 80 && index < 144; }

Floats of_many_sizes(std::size_t count) {
  const RandomKey key(1);
  Floats values(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] =
        std::ldexp(static_cast<float>(key.uniform(i) - 0.5), static_cast<int>(key.bits(i) % 20));
  }
  return values;
}

Floats clipped(Clipping& clipping, const Floats& values) {
  const std::span<const float> result = clipping.clip(0, values, 0);
  return {result.begin(), result.end()};
}

TEST(SquareSum, LosesNothingBetweenTheLeastSquareAndTheGreatest) {
  const double least = std::pow(double{Limits::denorm_min()}, 2);
  const double greatest = std::pow(double{Limits::max()}, 2);
  SquareSum small;
  for (int i = 0; i < 4; ++i) small.add(least);
  EXPECT_EQ(small.root(), 2.0 * Limits::denorm_min());

  SquareSum large;
  for (int i = 0; i < 1 << 16; ++i) large.add(greatest);
  EXPECT_EQ(large.root(), 256.0 * Limits::max());

  SquareSum one_by_one = large;
  for (int i = 0; i < 4; ++i) one_by_one.add(least);
  EXPECT_NE(one_by_one, large);
  small.add(large);
  EXPECT_EQ(small, one_by_one);
}

TEST(SquareSum, CarriesBetweenWords) {
  for (int exponent = -200; exponent < 200; exponent += 2) {
    SquareSum sum;
    sum.add(std::ldexp(1 - 0x1p-53, exponent));
    SquareSum rest;
    rest.add(std::ldexp(0x1p-53, exponent));
    sum.add(rest);
    SquareSum whole;
    whole.add(std::ldexp(1, exponent));
    EXPECT_EQ(sum, whole) << exponent;
  }
}

TEST(SquareSum, PassesOnATermThatIsNotFinite) {
  for (const double bad : {Limits::infinity(), Limits::quiet_NaN()}) {
    SquareSum part;
    part.add(bad);
    SquareSum sum;
    sum.add(part);
    sum.add(1);
    EXPECT_TRUE(std::isnan(sum.root()));
  }
}

TEST(Clipping, MeasuresAllButStatisticsAlikeOnAnyShards) {
  const Job job{.optimizer = {.clip_norm = 1}};
  Floats gradient = of_many_sizes(kSize);
  gradient[100] = Limits::infinity();
  const Floats rows = of_many_sizes(30);
  double expected = 0;
  for (std::size_t i = 0; i < kSize; ++i)
    expected += is_statistic(i) ? 0 : std::pow(gradient[i], 2);
  for (const float value : rows) expected += std::pow(value, 2);

  const auto measure = [&](std::size_t shards) {
    SquareSum total;
    for (std::size_t shard = 0; shard < shards; ++shard) {
      const FloatRange range = Blocks{kSize, kBlock}.range_of(shard_at(shard), shards);
      const FloatRange run = Blocks{rows.size(), 3}.range_of(shard_at(shard), shards);
      const auto own = std::span(rows).subspan(run.offset, run.count);
      SquareSum part;
      Clipping(job, layout_with_statistic(), range, kBlock)
          .measure(0, std::span(gradient).subspan(range.offset, range.count), part);
      Clipping::measure(
          {{.ids = std::vector<RowId>(run.count / 3), .values = {own.begin(), own.end()}}}, part);
      total.add(part);
    }
    return total;
  };
  EXPECT_NEAR(measure(1).root() / std::sqrt(expected), 1, 1e-14);
  for (std::size_t shards = 2; shards < 12; ++shards)
    EXPECT_EQ(measure(shards), measure(1)) << shards;
}

TEST(Clipping, ShortensAMeanThatIsTooLongButNotItsStatistics) {
  Clipping clipping({.optimizer = {.clip_norm = 2}}, layout_with_statistic(), {.count = kSize},
                    kBlock);
  const Floats gradient = of_many_sizes(kSize);
  const TableSums rows{{.ids = {1}, .values = {8, -4}}};
  clipping.prepare(20, 10);
  EXPECT_EQ(clipped(clipping, gradient), gradient);
  EXPECT_THAT(clipping.clip(rows)[0].values, ElementsAre(8, -4));

  clipping.prepare(80, 10);
  const Floats result = clipped(clipping, gradient);
  for (std::size_t i = 0; i < kSize; ++i) {
    EXPECT_EQ(result[i], is_statistic(i) ? gradient[i] : gradient[i] / 4) << i;
  }
  EXPECT_THAT(clipping.clip(rows)[0].values, ElementsAre(2, -1));
}

TEST(Clipping, AddsPyTorchsEpsilonToTheNormOfItsJobs) {
  ParameterLayout layout = layout_with_statistic();
  layout.torch_groups.emplace_back();
  Clipping clipping({.optimizer = {.clip_norm = 1e-6}}, layout, {.count = kSize}, kBlock);
  clipping.prepare(4e-6, 4);
  EXPECT_FLOAT_EQ(clipped(clipping, Floats(kSize, 1))[0], 0.5);
}

TEST(Clipping, BoundsEachValueOfTheMeanButNotItsStatistics) {
  Clipping clipping({.optimizer = {.clip_value = 0.5}}, layout_with_statistic(), {.count = kSize},
                    kBlock);
  EXPECT_FALSE(clipping.needs_norm());
  clipping.prepare(0, 10);
  const Floats gradient = of_many_sizes(kSize);
  const Floats result = clipped(clipping, gradient);
  for (std::size_t i = 0; i < kSize; ++i) {
    EXPECT_EQ(result[i], is_statistic(i) ? gradient[i] : std::clamp(gradient[i], -5.0F, 5.0F)) << i;
  }
  EXPECT_THAT(clipping.clip({{.ids = {1}, .values = {-8, 4}}})[0].values, ElementsAre(-5, 4));
}

}  // namespace
}  // namespace holdfast::clipping_test
