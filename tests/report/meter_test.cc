#include "report/meter.h"

#include <gtest/gtest.h>

namespace holdfast::meter_test {
namespace {

using namespace std::chrono_literals;

Reading reading(int second, std::uint64_t examples, double loss) {
  return {.time = Instant(1s * second),
          .examples = examples,
          .loss = loss,
          .weight = static_cast<double>(examples),
          .fraction_done = static_cast<double>(examples) / 10'000};
}

TEST(Meter, GivesTheRatesOfTheLastFewSeconds) {
  Meter meter;
  meter.add(reading(0, 0, 0));
  for (int second = 100; second <= 110; ++second)
    meter.add(reading(second, 100 * (second - 80), 50 * second));
  EXPECT_DOUBLE_EQ(meter.examples_per_second(), 100);
  EXPECT_DOUBLE_EQ(meter.loss().value(), 0.5);
  EXPECT_NEAR(to_seconds(meter.time_left().value()), 70, 1e-6);
}

TEST(Meter, StartsAfreshAfterARollback) {
  Meter meter;
  meter.add(reading(0, 500, 10));
  meter.add(reading(1, 900, 20));
  meter.add(reading(2, 600, 12));
  EXPECT_EQ(meter.examples_per_second(), 0);
  EXPECT_EQ(meter.loss(), std::nullopt);
  EXPECT_EQ(meter.time_left(), std::nullopt);
}

}  // namespace
}  // namespace holdfast::meter_test
