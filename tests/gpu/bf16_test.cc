#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "compute/cpu/bf16_factors.h"
#include "compute/cpu/cpu_device.h"
#include "tests/gpu/trials.h"

namespace holdfast::bf16_test {
namespace {

TEST(BrainFloat, RoundsToTheNearestAndTiesToEven) {
  const auto rounded = [](float value) { return to_float(to_brain_float(value)); };
  EXPECT_EQ(rounded(1 + 0x1p-8F), 1);
  EXPECT_EQ(rounded(1 + 0x1.01p-8F), 1 + 0x1p-7F);
  EXPECT_EQ(rounded(-1 - 0x3p-8F), -1 - 0x1p-6F);
  EXPECT_TRUE(std::isinf(rounded(std::numeric_limits<float>::max())));
  EXPECT_TRUE(std::isnan(rounded(std::bit_cast<float>(0x7F800001U))));
}

/// Numbers that need no rounding must give what floats do. `tolerance` is for those.
void expect_rounded_factors(Device& device, const Trial& trial, double tolerance) {
  const auto expected = outcome_of(trial, *make_cpu_device(1), FactorType::bf16);
  const auto actual = outcome_of(trial, device, FactorType::bf16);
  for (std::size_t array = 0; array < expected.size(); ++array) {
    SCOPED_TRACE(array);
    expect_close(actual[array], expected[array], tolerance);
  }
}

/// 1 + 2^-9 is rounded to 1.
void expect_rounding(Device& device, bool also_in_convolutions) {
  const auto results = outcome_of(
      [](Device& on, Stock& stock) {
        const std::span<float> product = stock.floats(1);
        const std::span<float> convolved = stock.floats(1);
        const std::span<float> factors = stock.floats(8, 0, 1 + 0x1p-9F);
        on.matmul({factors, 8}, {factors, 1}, Transpose::neither, {product, 1});
        on.images().convolve({.geometry = {.input = {.channels = 8}}}, factors, factors, {},
                             convolved);
      },
      device);
  EXPECT_EQ(results[0].back(), 8);
  if (also_in_convolutions) EXPECT_EQ(results[1].back(), 8);
}

void try_full_convolutions(Device& device, Stock& stock) { try_convolutions(device, stock, false); }

TEST(Bf16, OnTheCpuOnlyTheFactorsAreRounded) {
  if (bf16_support() == Bf16Support::none) GTEST_SKIP() << "this processor has no AVX-512";
  const auto cpu = make_cpu_device(1, FactorType::bf16);
  expect_rounding(*cpu, true);
  expect_rounded_factors(*cpu, try_matmuls, 1e-5);
  expect_rounded_factors(*cpu, try_full_convolutions, 1e-5);
}

TEST(Bf16, OnAGpuSoAreTheResultsOfConvolutions) {
  for (const DeviceKind& kind : gpus_to_test()) {
    SCOPED_TRACE(kind.name);
    const auto gpu = kind.make(FactorType::bf16);
    expect_rounding(*gpu, !kind.name.ends_with("no cuDNN"));
    expect_rounded_factors(*gpu, try_matmuls, 1e-5);
    expect_rounded_factors(*gpu, try_full_convolutions, 0x1p-7);
  }
}

TEST(Bf16, AGpuRoundsAFactorAgainOnceAnyOfItHasChanged) {
  const auto trial = [](Device& device, Stock& stock) {
    const std::span<float> values = stock.floats(48);
    const Matrix other = stock.matrix(4, 4);
    const auto use = [&] {
      device.matmul({values.subspan(16, 16), 4}, other, Transpose::neither, stock.matrix(4, 4));
      // The second factor overlaps the first.
      device.matmul({values.subspan(16, 16), 4}, {values.subspan(24, 16), 4}, Transpose::right,
                    stock.matrix(4, 4));
    };
    use();
    for (const auto& [first, count] : {std::pair(0, 17), {31, 5}, {20, 1}, {0, 48}, {36, 4}}) {
      device.copy(stock.floats(count), values.subspan(first, count));
      use();
      device.upload(std::vector<float>(count, 0.5F), values.subspan(first, count));
      use();
    }
  };
  for (const DeviceKind& kind : gpus_to_test()) {
    expect_rounded_factors(*kind.make(FactorType::bf16), trial, 1e-5);
  }
}

}  // namespace
}  // namespace holdfast::bf16_test
