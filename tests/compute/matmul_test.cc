#include <gtest/gtest.h>

#include <Eigen/Core>
#include <filesystem>
#include <limits>
#include <set>
#include <thread>

#include "compute/cpu/cpu_device.h"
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
  // Vectors and thin matrices have kernels of their own.
  const std::vector<Product> shapes{{1, 1, 1},      {1, 37, 201},  {37, 1, 201},  {37, 41, 1},
                                    {201, 1, 37},   {3, 5, 700},   {32, 10, 512}, {67, 130, 45},
                                    {3, 256, 1531}, {64, 192, 129}};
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
