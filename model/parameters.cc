#include "model/parameters.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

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

/// Of variance 1.
double draw_uniform(RandomKey key, std::size_t index) {
  return std::sqrt(3.0) * ((2 * key.uniform(index)) - 1);
}

/// Of variance 1, from a normal distribution that is cut off at two of its deviations.
double draw_truncated_normal(RandomKey key, std::size_t index) {
  constexpr double kDeviationAfterCut = 0.87962566103423978;
  RandomStream stream(key.with(index));
  while (true) {
    const double x = (4 * stream.uniform()) - 2;
    if (stream.uniform() < std::exp(-x * x / 2)) return x / kDeviationAfterCut;
  }
}

/// Draws the tensor's values from number `first` on.
void draw(const Parameter& tensor, RandomKey key, std::size_t first, std::span<float> values) {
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
  expect(offset + weights.size() <= layout.size, "a range lies within the parameters");
  std::ranges::fill(weights, 0.0F);
  for (const Parameter& tensor : layout.tensors) {
    const std::size_t begin = std::max(offset, tensor.offset);
    const std::size_t end =
        std::min(offset + weights.size(), tensor.offset + element_count(tensor.shape));
    if (begin >= end || tensor.initializer == Initializer::zeros) continue;
    draw(tensor, key.with(tensor.name), begin - tensor.offset,
         weights.subspan(begin - offset, end - begin));
  }
}

}  // namespace holdfast
