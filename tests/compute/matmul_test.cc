#include <gtest/gtest.h>

#include <Eigen/Core>
#include <filesystem>
#include <limits>
#include <set>
#include <thread>

#include "compute/cpu/cpu_device.h"
#include "compute/cpu/kernel_timer.h"
#include "tests/support/floats.h"

namespace holdfast::matmul_test {
namespace {

using Reference = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// An m×k matrix times a k×n one.
struct Product {
  std::size_t m, n, k;
  Transpose transpose = Transpose::neither;

  std::size_t left_columns() const { return transpose == Transpose::left ? m : k; }
  std::size_t right_columns() const { return transpose == Transpose::right ? k : n; }

  std::vector<float> on(Device& device, std::size_t shift = 0) const {
    ShiftedFloats left(random_floats(m * k, 1), shift);
    ShiftedFloats right(random_floats(k * n, 2), 2 * shift);
    ShiftedFloats result(std::vector(m * n, std::numeric_limits<float>::quiet_NaN()), 3 * shift);
    device.matmul({left.values(), left_columns()}, {right.values(), right_columns()}, transpose,
                  {result.values(), n});
    return {result.values().begin(), result.values().end()};
  }
};

std::vector<Product> products() {
  // Vectors, thin matrices, ragged tiles and several blocks.
  const std::vector<Product> shapes{{1, 1, 1},      {1, 37, 201},   {37, 1, 201},   {37, 41, 1},
                                    {201, 1, 37},   {3, 5, 700},    {32, 10, 512},  {67, 130, 45},
                                    {3, 256, 1531}, {64, 192, 129}, {13, 1100, 300}};
  std::vector<Product> all;
  for (Product product : shapes) {
    for (const Transpose transpose : {Transpose::neither, Transpose::left, Transpose::right}) {
      product.transpose = transpose;
      all.push_back(product);
    }
  }
  return all;
}

std::ostream& operator<<(std::ostream& out, const Product& product) {
  return out << product.m << "x" << product.k << " by " << product.k << "x" << product.n
             << ", transpose " << static_cast<int>(product.transpose);
}

Reference reference(const std::vector<float>& values, std::size_t columns, bool transposed) {
  Reference matrix(values.size() / columns, columns);
  std::ranges::copy(values, matrix.data());
  if (transposed) matrix.transposeInPlace();
  return matrix;
}

TEST(Matmul, MatchesEigen) {
  for (const Product& product : products()) {
    const Reference left = reference(random_floats(product.m * product.k, 1),
                                     product.left_columns(), product.transpose == Transpose::left);
    const Reference right =
        reference(random_floats(product.k * product.n, 2), product.right_columns(),
                  product.transpose == Transpose::right);
    const Reference expected = left.lazyProduct(right);
    for (const std::uint32_t threads : {1, 2}) {
      const Reference actual = reference(product.on(*make_cpu_device(threads)), product.n, false);
      EXPECT_LT((actual - expected).norm(), 1e-5 * expected.norm()) << product;
    }
  }
}

TEST(Matmul, GivesTheSameBytesAtAnyAlignment) {
  const auto device = make_cpu_device(1);
  for (const Product& product : products()) {
    const std::vector<float> expected = product.on(*device);
    for (std::size_t shift = 1; shift < 16; ++shift) {
      EXPECT_TRUE(same_bytes(product.on(*device, shift), expected)) << product << ", " << shift;
    }
  }
}

TEST(Matmul, GivesTheSameBytesOnAnyThread) {
  for (const std::uint32_t threads : {1, 2}) {
    const auto device = make_cpu_device(threads);
    for (const Transpose transpose : {Transpose::neither, Transpose::left}) {
      // Long and thin, so that several threads would split the sums themselves.
      const Product product{16, 24, 20000, transpose};
      std::vector<float> elsewhere;
      std::jthread([&] { elsewhere = product.on(*device); }).join();
      EXPECT_TRUE(same_bytes(product.on(*device), elsewhere)) << product;
    }
  }
}

TEST(Matmul, GivesTheSameBytesOnAnyNumberOfThreads) {
  for (const Transpose transpose : {Transpose::neither, Transpose::left, Transpose::right}) {
    for (const Product& product : {Product{70, 300, 290, transpose}, {301, 20, 290, transpose}}) {
      EXPECT_TRUE(same_bytes(product.on(*make_cpu_device(3)), product.on(*make_cpu_device(1))))
          << product;
    }
  }
}

TEST(Matmul, PacksHeldWeightsAgainAfterEachHold) {
  const std::vector<float> x = random_floats(40 * 300, 1);
  std::vector<float> weights(300 * 300);
  const auto product = [&](Device& device, Transpose transpose) {
    std::vector<float> y(x.size());
    device.matmul({x, 300}, {weights, 300}, transpose, {y, 300});
    return y;
  };
  const auto device = make_cpu_device(1);
  for (std::uint64_t version = 0; version < 6; ++version) {
    std::ranges::copy(random_floats(weights.size(), 2 + version), weights.begin());
    device->hold(weights);
    for (std::uint64_t use = 0; use < (version / 2 == 1 ? 1 : 3); ++use) {
      for (const Transpose transpose : {Transpose::neither, Transpose::right}) {
        EXPECT_TRUE(
            same_bytes(product(*device, transpose), product(*make_cpu_device(1), transpose)))
            << version << ", " << use;
      }
    }
  }
}

TEST(Matmul, AFusedDenseLayerHasTheBytesOfItsPartsWhicheverKernelIsTried) {
  constexpr std::size_t kRows = 67;
  constexpr std::size_t kInputs = 300;
  constexpr std::size_t kUnits = 150;
  std::vector<float> x = random_floats(kRows * kInputs, 1);
  for (float& value : x) value = std::max(value - 0.4F, 0.0F);
  const std::vector<float> kernel = random_floats(kInputs * kUnits, 2);
  const std::vector<float> bias = random_floats(kUnits, 3);
  const auto layer = [&](Nonlinearity function, std::vector<float>& y) {
    const Matrix rows(y, kUnits);
    return DenseOp{.x = {x, kInputs},
                   .kernel = {kernel, kUnits},
                   .product = rows,
                   .activation = {.function = function, .x = rows, .bias = bias, .y = rows},
                   .dropout = DropoutMask{.rate = 0.3, .key = RandomKey(4)}};
  };
  for (const Nonlinearity function : {Nonlinearity::identity, Nonlinearity::relu}) {
    std::vector<float> expected(kRows * kUnits);
    make_cpu_device(1)->Device::dense(layer(function, expected));
    for (const std::uint32_t threads : {1, 2}) {
      const auto device = make_cpu_device(threads);
      for (int call = 0; call < 4; ++call) {
        std::vector<float> y(expected.size());
        device->dense(layer(function, y));
        EXPECT_TRUE(same_bytes(y, expected)) << threads << ", " << call;
      }
    }
  }
}

TEST(KernelTimer, SettlesOnTheQuickestAndNoticesAChange) {
  KernelTimer timer;
  const auto calls_of = [&](std::size_t wanted, std::array<double, 3> costs) {
    int calls = 0;
    for (int call = 0; call < 1000; ++call) {
      const std::size_t kernel = timer.choose(costs.size());
      // Every tenth call is interrupted.
      timer.record(kernel, costs.at(kernel) * (call % 10 == 1 ? 50 : 1));
      calls += kernel == wanted ? 1 : 0;
    }
    return calls;
  };
  EXPECT_GT(calls_of(1, {3, 1, 2}), 970);
  EXPECT_GT(calls_of(2, {3, 4, 2}), 950);
}

TEST(Matmul, StartsThreadsOnlyWhenAsked) {
  const auto threads_started_by = [](std::uint32_t threads) {
    const auto running = [] {
      const std::filesystem::directory_iterator tasks("/proc/self/task");
      return std::set<std::filesystem::path>(begin(tasks), end(tasks));
    };
    std::ptrdiff_t started = 0;
    const auto device = make_cpu_device(threads);
    std::jthread([&] {
      const auto before = running();
      Product{256, 256, 256}.on(*device);
      Product{256, 256, 256, Transpose::left}.on(*device);
      started =
          std::ranges::count_if(running(), [&](auto& task) { return !before.contains(task); });
    }).join();
    return started;
  };
  EXPECT_EQ(threads_started_by(1), 0);
  EXPECT_GT(threads_started_by(2), 0);
}

}  // namespace
}  // namespace holdfast::matmul_test
