#include "compute/cpu/kernels.h"

#include <algorithm>
#include <vector>

#include "core/base/error.h"
#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/pairs.cc"
#include <hwy/foreach_target.h>

#include "core/math/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

// With an example's vectors transposed, each SIMD lane works on a pair of its own, and no lanes are
// summed.
void dots_loop(const Vectors& vectors, Matrix y) {
  const std::size_t count = vectors.count();
  const std::size_t width = vectors.width;
  const std::size_t lanes = hn::Lanes(Floats());
  const std::size_t stride = hwy::RoundUpTo(count, lanes);
  std::vector<float> transposed(width * stride);
  // What is stored beyond one vector's pairs is overwritten by the next vector's.
  std::vector<float> dots(y.columns() + lanes);
  for (std::size_t example = 0; example < y.rows(); ++example) {
    const float* x = vectors.x.row(example).data();
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t k = 0; k < width; ++k) transposed[(k * stride) + i] = x[(i * width) + k];
    }
    float* pairs = dots.data();
    for (std::size_t i = 1; i < count; pairs += i++) {
      for (std::size_t j = 0; j < i; j += lanes) {
        Vector sums = zeros();
        for (std::size_t k = 0; k < width; ++k) {
          const Vector others = hn::LoadU(Floats(), &transposed[(k * stride) + j]);
          sums = hn::MulAdd(splat(x[(i * width) + k]), others, sums);
        }
        hn::StoreU(sums, Floats(), pairs + j);
      }
    }
    std::copy_n(dots.data(), y.columns(), y.row(example).data());
  }
}

void dots_gradient_loop(const Vectors& vectors, ConstMatrix gradient, Matrix x_gradient) {
  const std::size_t count = vectors.count();
  const std::size_t width = vectors.width;
  // The pairs' gradients as a symmetric matrix, whose diagonal stays zero.
  std::vector<float> factors(count * count);
  for (std::size_t example = 0; example < gradient.rows(); ++example) {
    const float* pair = gradient.row(example).data();
    for (std::size_t i = 1; i < count; ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        factors[(i * count) + j] = factors[(j * count) + i] = *pair++;
      }
    }
    const float* x = vectors.x.row(example).data();
    float* result = x_gradient.row(example).data();
    for_each_piece(width, [&](auto tag, std::size_t index) HWY_ATTR {
      for (std::size_t i = 0; i < count; ++i) {
        auto sum = hn::Zero(tag);
        for (std::size_t j = 0; j < count; ++j) {
          const auto other = hn::LoadU(tag, x + (j * width) + index);
          sum = hn::MulAdd(hn::Set(tag, factors[(i * count) + j]), other, sum);
        }
        hn::StoreU(sum, tag, result + (i * width) + index);
      }
    });
  }
}

// Each vector meets the sum of those before it. The usual ((Σx)² - Σx²) / 2 would cancel.
void sum_loop(const Vectors& vectors, Matrix y) {
  for (std::size_t example = 0; example < y.rows(); ++example) {
    const std::span<const float> x = vectors.x.row(example);
    float total = 0;
    for_each_piece(vectors.width, [&](auto tag, std::size_t index) HWY_ATTR {
      auto earlier = hn::Zero(tag);
      auto products = hn::Zero(tag);
      for (std::size_t at = index; at < x.size(); at += vectors.width) {
        const auto vector = hn::LoadU(tag, &x[at]);
        products = hn::MulAdd(earlier, vector, products);
        earlier = hn::Add(earlier, vector);
      }
      total += hn::GetLane(hn::SumOfLanes(tag, products));
    });
    y.values()[example] = total;
  }
}

void sum_gradient_loop(const Vectors& vectors, ConstMatrix gradient, Matrix x_gradient) {
  for (std::size_t example = 0; example < gradient.rows(); ++example) {
    const std::span<const float> x = vectors.x.row(example);
    const std::span<float> result = x_gradient.row(example);
    for_each_piece(vectors.width, [&](auto tag, std::size_t index) HWY_ATTR {
      auto all = hn::Zero(tag);
      for (std::size_t at = index; at < x.size(); at += vectors.width) {
        all = hn::Add(all, hn::LoadU(tag, &x[at]));
      }
      const auto factor = hn::Set(tag, gradient.values()[example]);
      for (std::size_t at = index; at < x.size(); at += vectors.width) {
        hn::StoreU(hn::Mul(factor, hn::Sub(all, hn::LoadU(tag, &x[at]))), tag, &result[at]);
      }
    });
  }
}

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {
namespace {

std::size_t pair_count(const Vectors& vectors) {
  return vectors.count() * (vectors.count() - 1) / 2;
}

void expect_results(const Vectors& vectors, ConstMatrix y, std::size_t each) {
  expect(vectors.x.columns() % vectors.width == 0 && y.rows() == vectors.x.rows() &&
             y.columns() == each,
         "each example has whole vectors and its results");
}

}  // namespace

HWY_EXPORT(dots_loop);
HWY_EXPORT(dots_gradient_loop);
HWY_EXPORT(sum_loop);
HWY_EXPORT(sum_gradient_loop);

void pair_dots(const Vectors& vectors, Matrix y) {
  expect_results(vectors, y, pair_count(vectors));
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(dots_loop)(vectors, y);
}

void pair_dots_gradient(const Vectors& vectors, ConstMatrix gradient, Matrix x_gradient) {
  expect_results(vectors, gradient, pair_count(vectors));
  expect(same_shape(vectors.x, x_gradient), "a gradient has the shape of its subject");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(dots_gradient_loop)(vectors, gradient, x_gradient);
}

void pair_sum(const Vectors& vectors, Matrix y) {
  expect_results(vectors, y, 1);
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(sum_loop)(vectors, y);
}

void pair_sum_gradient(const Vectors& vectors, ConstMatrix gradient, Matrix x_gradient) {
  expect_results(vectors, gradient, 1);
  expect(same_shape(vectors.x, x_gradient), "a gradient has the shape of its subject");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(sum_gradient_loop)(vectors, gradient, x_gradient);
}

}  // namespace holdfast
#endif
