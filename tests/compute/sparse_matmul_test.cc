#include "compute/cpu/sparse_matmul.h"

#include <gtest/gtest.h>
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "tests/support/floats.h"

namespace holdfast::sparse_matmul_test {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

/// Whole numbers, so that every order of addition gives the same sum.
std::vector<float> small_numbers(std::size_t count, double density, std::uint64_t seed) {
  RandomStream random{RandomKey(seed)};
  std::vector<float> values(count);
  for (float& value : values) {
    if (random.uniform() < density) value = (2 * static_cast<float>(random.below(8))) - 7;
  }
  return values;
}

/// An m×k matrix and a k×n one.
struct Factors {
  std::size_t m, n, k;
  Transpose transpose = Transpose::neither;
  double left_density = 0.2;
  double right_density = 1;
  std::vector<float> left = small_numbers(m * k, left_density, 1);
  std::vector<float> right = small_numbers(k * n, right_density, 2);

  /// Nothing if it is declined.
  std::optional<std::vector<float>> product(SparseMatmul& products, std::size_t shift = 0) const {
    ShiftedFloats a(left, shift);
    ShiftedFloats b(right, 2 * shift);
    ShiftedFloats result(std::vector(m * n, kNaN), 3 * shift);
    const bool is_taken = products.multiply({a.values(), transpose == Transpose::left ? m : k},
                                            {b.values(), transpose == Transpose::right ? k : n},
                                            transpose, {result.values(), n});
    if (!is_taken) return std::nullopt;
    return std::vector(result.values().begin(), result.values().end());
  }

  std::vector<float> expected() const {
    std::vector<float> sums(m * n);
    for (std::size_t i = 0; i < m; ++i) {
      for (std::size_t term = 0; term < k; ++term) {
        const float factor = left[transpose == Transpose::left ? (term * m) + i : (i * k) + term];
        for (std::size_t j = 0; j < n; ++j) {
          sums[(i * n) + j] +=
              factor * right[transpose == Transpose::right ? (j * k) + term : (term * n) + j];
        }
      }
    }
    return sums;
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

TEST_P(Sparse, ProductsOfAnyShapeAreRight) {
  RandomStream random(RandomKey(3));
  for (std::size_t round = 0; round < 48; ++round) {
    // Some have more rows than are listed at once, on either side.
    const std::size_t m = round % 16 < 4 ? 1030 : 64 + random.below(140);
    const std::size_t n = round % 16 >= 12 ? 1027 : 64 + random.below(140);
    const bool is_right_sparse = round % 4 == 3;
    const double density = (is_right_sparse ? 0.04 : 0.08) * static_cast<double>(random.below(5));
    const Factors factors{.m = m,
                          .n = n,
                          .k = (is_right_sparse ? 256 : 64) + random.below(140),
                          .transpose = std::array{Transpose::neither, Transpose::right,
                                                  Transpose::left, Transpose::left}[round % 4],
                          .left_density = is_right_sparse ? 1 : density,
                          .right_density = is_right_sparse ? density : 1};
    ASSERT_TRUE(factors.product(matmul_) == factors.expected()) << round;
  }
}

TEST_P(Sparse, RoundingDependsOnNeitherAlignmentNorEarlierProducts) {
  for (const Transpose transpose : {Transpose::neither, Transpose::left, Transpose::right}) {
    Factors factors{.m = 67, .n = 131, .k = 99, .transpose = transpose};
    factors.right = random_floats(factors.right.size(), 4);
    SparseMatmul fresh;
    const std::optional<std::vector<float>> first = factors.product(fresh);
    ASSERT_TRUE(first);
    for (std::size_t shift = 1; shift < 16; ++shift) {
      ASSERT_TRUE(Factors({.m = 64 + (9 * shift), .n = 200, .k = 150}).product(matmul_));
      EXPECT_TRUE(same_bytes(factors.product(matmul_, shift).value(), first.value())) << shift;
    }
  }
}

TEST_P(Sparse, DeclinesWhatIsDenseOrSmall) {
  EXPECT_FALSE(Factors({.m = 64, .n = 64, .k = 64, .left_density = 0.8}).product(matmul_));
  EXPECT_FALSE(Factors({.m = 64, .n = 10, .k = 64}).product(matmul_));
  // Turning the product would cost more than these few terms.
  const Factors shallow{64, 64, 64, Transpose::left, 1, 0.1};
  EXPECT_FALSE(shallow.product(matmul_));
}

TEST_P(Sparse, NeverHidesAValueThatIsNotFinite) {
  for (const float bad : {kNaN, std::numeric_limits<float>::infinity()}) {
    Factors zeros{.m = 70, .n = 70, .k = 70, .left_density = 0};
    zeros.right.back() = bad;
    EXPECT_FALSE(zeros.product(matmul_));

    Factors sparse{.m = 70, .n = 70, .k = 70};
    sparse.left.back() = bad;
    EXPECT_FALSE(std::isfinite(sparse.product(matmul_).value().back()));
  }
}

}  // namespace
}  // namespace holdfast::sparse_matmul_test
