#include "compute/cpu/sparse_matmul.h"

#include <gtest/gtest.h>
#include <hwy/highway.h>

#include <cmath>
#include <limits>
#include <optional>

#include "compute/cpu/dense_matmul.h"
#include "tests/support/floats.h"

namespace holdfast::sparse_matmul_test {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

std::vector<float> mostly_zeros(std::size_t count, double density) {
  RandomStream random{RandomKey(1)};
  std::vector<float> values = random_floats(count, 1);
  for (float& value : values) value = random.uniform() < density ? value : 0;
  return values;
}

/// An m×k matrix and a k×n one.
struct Factors {
  std::size_t m, n, k;
  bool turns_sparse = false;
  bool turns_dense = false;
  double density = 0.2;
  std::vector<float> sparse = mostly_zeros(m * k, density);
  std::vector<float> dense = random_floats(k * n, 2);

  Factor left() const { return {{sparse, turns_sparse ? m : k}, turns_sparse}; }
  Factor right() const { return {{dense, turns_dense ? k : n}, turns_dense}; }

  /// Nothing if it is declined.
  std::optional<std::vector<float>> product(SparseMatmul& matmul, bool is_turned = false) const {
    std::vector stored(m * n, kNaN);
    const Oriented<float> result({stored, is_turned ? m : n}, is_turned);
    if (!matmul.multiply(left(), right(), result)) return std::nullopt;
    std::vector<float> values;
    for (std::size_t index = 0; index < m * n; ++index)
      values.push_back(*result.at(index / n, index % n));
    return values;
  }

  std::vector<float> dense_product() const {
    std::vector values(m * n, kNaN);
    Panels panels;
    multiply_dense({.left = left(),
                    .right = right(),
                    .product = {values, n},
                    .rows = {0, m},
                    .columns = {0, n},
                    .block_floats = 1 << 14},
                   panels);
    return values;
  }
};

/// Runs each test with each instruction set that has the kernel.
class Sparse : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override {
    if (!HWY_ARCH_X86 || GetParam() > HWY_AVX2) GTEST_SKIP() << "it takes AVX2 or AVX-512";
    hwy::SetSupportedTargetsForTest(GetParam());
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  SparseMatmul matmul_;
};

INSTANTIATE_TEST_SUITE_P(Targets, Sparse, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(Sparse, GivesTheBytesOfTheDenseKernelForAnyShape) {
  RandomStream random(RandomKey(3));
  for (std::size_t round = 0; round < 48; ++round) {
    // Some have more rows than are listed at once.
    const Factors factors{.m = round % 12 == 0 ? 1030 : 64 + random.below(140),
                          .n = 64 + random.below(240),
                          .k = 64 + random.below(300),
                          .turns_sparse = random.below(2) == 0,
                          .turns_dense = random.below(2) == 0,
                          .density = 0.15 * static_cast<double>(random.below(5))};
    ASSERT_TRUE(
        same_bytes(factors.product(matmul_, round % 2 == 0).value(), factors.dense_product()))
        << round;
  }
}

TEST_P(Sparse, AgreesWithTheDenseKernelOnTheSignOfZero) {
  // The first term underflows to -0, and only the dense kernel then adds +0 to it.
  Factors factors{.m = 64, .n = 64, .k = 64, .density = 0};
  factors.sparse.front() = -1e-30F;
  std::ranges::fill(factors.dense, 1e-30F);
  EXPECT_TRUE(same_bytes(factors.product(matmul_).value(), factors.dense_product()));
}

TEST_P(Sparse, NeverHidesAValueThatIsNotFinite) {
  for (const float bad : {kNaN, std::numeric_limits<float>::infinity()}) {
    Factors zeros{.m = 70, .n = 70, .k = 70, .density = 0};
    zeros.dense.back() = bad;
    EXPECT_FALSE(zeros.product(matmul_));

    Factors factors{.m = 70, .n = 70, .k = 70};
    factors.sparse.back() = bad;
    EXPECT_FALSE(std::isfinite(factors.product(matmul_).value().back()));
  }
}

}  // namespace
}  // namespace holdfast::sparse_matmul_test
