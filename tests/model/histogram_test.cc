#include "model/metrics/histogram.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "tests/support/floats.h"

namespace holdfast::histogram_test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

using Bins = std::vector<std::tuple<std::uint32_t, float, double>>;

Bins bins_of(const Histogram& histogram) {
  Bins bins;
  for (const Histogram::Bin& bin : histogram.bins) {
    bins.emplace_back(bin.group, histogram.value_of(bin), bin.weight);
  }
  return bins;
}

Histogram histogram_of(std::span<const float> values, std::size_t most_bins) {
  HistogramBuilder builder(most_bins);
  for (const float value : values) builder.add(value > 0.5F ? 1 : 0, value, 1);
  return builder.histogram();
}

TEST(Histogram, KeepsNeighbouringFloatsApartAndInOrder) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const float above = std::nextafter(3.0F, 4.0F);
  EXPECT_THAT(
      bins_of(histogram_of(std::array{above, -0.0F, 3.0F, -kInfinity, 0.0F, -2.0F, 3.0F}, 5)),
      ElementsAre(FieldsAre(0, -kInfinity, 1), FieldsAre(0, -2, 1), FieldsAre(0, 0, 2),
                  FieldsAre(1, 3, 2), FieldsAre(1, above, 1)));
}

TEST(Histogram, StaysWithinItsBoundAndLosesNoWeight) {
  std::vector<float> values = random_floats(5000, 1);
  const Histogram histogram = histogram_of(values, 300);
  EXPECT_THAT(histogram.bins.size(), testing::AllOf(testing::Gt(140), testing::Le(300)));
  double weight = 0;
  for (const Histogram::Bin& bin : histogram.bins) weight += bin.weight;
  EXPECT_EQ(weight, 5000);
  std::ranges::sort(values);
  EXPECT_EQ(bins_of(histogram_of(values, 300)), bins_of(histogram));
}

TEST(Histogram, PartsAddUpToMoreBinsThanEachMayHave) {
  const std::vector<float> values = random_floats(600, 1);
  Histogram both = histogram_of(std::span(values).first(300), 300);
  both += histogram_of(std::span(values).last(300), 300);
  EXPECT_EQ(bins_of(both), bins_of(histogram_of(values, 600)));
}

}  // namespace
}  // namespace holdfast::histogram_test
