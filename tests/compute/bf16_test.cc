#include "core/math/bf16.h"

#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "core/base/random.h"

namespace holdfast::bf16_test {
namespace {

using Limits = std::numeric_limits<float>;

float nearest_bf16(float value) {
  int exponent = 0;
  const float fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(256 * fraction), exponent - 8);
}

std::vector<float> after_travel(std::vector<float> values) {
  std::vector<float> packed(values.size() / 2);
  pack_bf16(values, packed);
  std::ranges::fill(values, 7.0F);
  unpack_bf16(packed, values);
  return values;
}

std::vector<float> random_values(std::size_t count, RandomStream& random) {
  std::vector<float> values(count);
  for (float& value : values) {
    value =
        std::ldexp(static_cast<float>(random.uniform() - 0.5), static_cast<int>(random.below(9)));
  }
  return values;
}

/// Runs each test with each instruction set that this processor has.
class Bf16 : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(Targets, Bf16, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& info) { return hwy::TargetName(info.param); });

TEST_P(Bf16, RoundsTermsAndSumsToTheNearestAtAnyLength) {
  RandomStream random(RandomKey(1));
  for (std::size_t count = 0; count < 70; count += 2) {
    const std::vector<float> a = random_values(count, random);
    std::vector<float> b = random_values(count, random);
    std::vector<float> rounded(count);
    std::vector<float> sum(count);
    for (std::size_t i = 0; i < count; ++i) {
      rounded[i] = nearest_bf16(a[i]);
      sum[i] = nearest_bf16(rounded[i] + nearest_bf16(b[i]));
    }
    EXPECT_EQ(after_travel(a), rounded);
    add_bf16(a, b, b);
    EXPECT_EQ(b, sum);
  }
}

TEST_P(Bf16, TiesGoToEvenAndWhatIsNotFiniteStaysSo) {
  // Rounding by bits alone would make the first of these infinite, and the second zero.
  const auto low_nan = std::bit_cast<float>(0x7F800001U);
  const auto full_nan = std::bit_cast<float>(0xFFFFFFFFU);
  EXPECT_THAT(after_travel({257, -259, Limits::max(), -Limits::infinity(), low_nan, full_nan}),
              testing::ElementsAre(256, -260, Limits::infinity(), -Limits::infinity(),
                                   testing::IsNan(), testing::IsNan()));
}

}  // namespace
}  // namespace holdfast::bf16_test
