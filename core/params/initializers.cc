#include "core/params/initializers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/base/error.h"

namespace holdfast {
namespace {

/// The variance that the initializer gives a tensor, whose last two axes are inputs and outputs.
double variance_of(const Parameter& tensor) {
  expect(tensor.shape.size() >= 2, "only kernels start at random");
  const auto count = static_cast<double>(element_count(tensor.shape));
  const double fan_in = count / static_cast<double>(tensor.shape.back());
  const double fan_out = count / static_cast<double>(tensor.shape[tensor.shape.size() - 2]);
  const bool he =
      tensor.initializer == Initializer::he_uniform || tensor.initializer == Initializer::he_normal;
  return 2 / (he ? fan_in : fan_in + fan_out);
}

/// A uniform value with variance 1.
double draw_uniform(RandomKey key, std::size_t index) {
  return std::sqrt(3.0) * ((2 * key.uniform(index)) - 1);
}

/// A value with variance 1, from a normal distribution truncated at two standard deviations.
double draw_truncated_normal(RandomKey key, std::size_t index) {
  constexpr double kDeviationAfterCut = 0.87962566103423978;
  RandomStream stream(key.with(index));
  while (true) {
    const double x = (4 * stream.uniform()) - 2;
    if (stream.uniform() < std::exp(-x * x / 2)) return x / kDeviationAfterCut;
  }
}

/// Adds in a fixed order. Four partial sums keep the additions from waiting for each other.
double dot(const double* a, const double* b, std::size_t count) {
  std::array<double, 4> sums{};
  std::size_t i = 0;
  for (; i + sums.size() <= count; i += sums.size()) {
    sums = {sums[0] + (a[i] * b[i]), sums[1] + (a[i + 1] * b[i + 1]),
            sums[2] + (a[i + 2] * b[i + 2]), sums[3] + (a[i + 3] * b[i + 3])};
  }
  return std::inner_product(a + i, a + count, b + i, (sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/// The first `count` values or more of a matrix with no more rows than columns, whose rows are
/// orthonormal: Gram-Schmidt, in plain loops, so that every server that has a part of it gets the
/// same bytes.
std::vector<float> draw_orthogonal(const Shape& shape, RandomKey key, std::size_t count) {
  const auto columns = static_cast<std::size_t>(shape.back());
  std::vector<double> matrix((count + columns - 1) / columns * columns);
  expect(matrix.size() / columns <= columns, "an orthogonal kernel is no higher than it is wide");
  for (std::size_t i = 0; i < matrix.size(); ++i) matrix[i] = draw_truncated_normal(key, i);
  for (std::size_t start = 0; start < matrix.size(); start += columns) {
    const std::span<double> row = std::span(matrix).subspan(start, columns);
    for (std::size_t earlier = 0; earlier < start; earlier += columns) {
      const double shared = dot(row.data(), &matrix[earlier], columns);
#pragma omp simd
      for (std::size_t i = 0; i < columns; ++i) row[i] -= shared * matrix[earlier + i];
    }
    const double norm = std::sqrt(dot(row.data(), row.data(), columns));
    for (double& value : row) value /= norm;
  }
  return {matrix.begin(), matrix.end()};
}

/// Draws the tensor's values from number `first` on.
void draw(const Parameter& tensor, RandomKey key, std::size_t first, std::span<float> values) {
  if (tensor.initializer == Initializer::orthogonal) {
    std::copy_n(&draw_orthogonal(tensor.shape, key, first + values.size())[first], values.size(),
                values.begin());
    return;
  }
  if (tensor.initializer == Initializer::ones || tensor.initializer == Initializer::unit_forget) {
    const std::size_t quarter = element_count(tensor.shape) / 4;
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = tensor.initializer == Initializer::ones || (first + i) / quarter == 1 ? 1 : 0;
    }
    return;
  }
  const double deviation = std::sqrt(variance_of(tensor));
  const bool uniform = tensor.initializer == Initializer::glorot_uniform ||
                       tensor.initializer == Initializer::he_uniform;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double unit =
        uniform ? draw_uniform(key, first + i) : draw_truncated_normal(key, first + i);
    values[i] = static_cast<float>(deviation * unit);
  }
}

}  // namespace

void initialize_parameters(const ParameterLayout& layout, RandomKey key, std::size_t offset,
                           std::span<float> weights) {
  expect(offset + weights.size() <= layout.whole_size(), "a range lies within the parameters");
  std::ranges::fill(weights, 0.0F);
  for (const Parameter& tensor : layout.all_tensors()) {
    const std::size_t begin = std::max(offset, tensor.offset);
    const std::size_t end =
        std::min(offset + weights.size(), tensor.offset + element_count(tensor.shape));
    if (begin >= end || tensor.initializer == Initializer::zeros) continue;
    draw(tensor, key.with(tensor.name), begin - tensor.offset,
         weights.subspan(begin - offset, end - begin));
  }
}

}  // namespace holdfast
