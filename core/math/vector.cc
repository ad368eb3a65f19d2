#include "core/math/vector.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/base/error.h"
#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/math/vector.cc"
#include <hwy/foreach_target.h>

#include "core/math/dropout_inl.h"
#include "core/math/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

void add_loop(std::span<const float> a, std::span<const float> b, std::span<float> sum) {
  for_each_vector(sum.size(),
                  [=](auto at) HWY_ATTR { at.store(hn::Add(at.load(a), at.load(b)), sum); });
}

void multiply_add_loop(std::span<const float> a, std::span<const float> b, std::span<const float> c,
                       std::span<float> result) {
  for_each_vector(result.size(), [=](auto at) HWY_ATTR {
    at.store(hn::MulAdd(at.load(a), at.load(b), c.empty() ? zeros() : at.load(c)), result);
  });
}

bool all_finite_loop(std::span<const float> values) {
  // x - x is zero for a finite x and NaN for any other, and a NaN's bits survive every Or.
  Vector seen = zeros();
  for_each_vector(values.size(), [&](auto at) HWY_ATTR {
    const Vector x = at.load(values);
    seen = hn::Or(seen, hn::Sub(x, x));
  });
  return hn::AllFalse(Floats(), hn::IsNaN(seen));
}

/// The square of a float is exact in a double, so it does not matter whether MulAdd is fused.
HWY_INLINE double sum_of_squares(std::span<const float> values) {
  constexpr std::size_t kSums = 32;
  const hn::CappedTag<double, kSums> doubles;
  const hn::Rebind<float, decltype(doubles)> floats;
  const std::size_t lanes = hn::Lanes(doubles);
  std::array<double, kSums> sums{};
  const auto add_squares = [&](const float* from, std::size_t lane) HWY_ATTR {
    const auto x = hn::PromoteTo(doubles, hn::LoadU(floats, from + lane));
    hn::StoreU(hn::MulAdd(x, x, hn::LoadU(doubles, &sums[lane])), doubles, &sums[lane]);
  };
  for (; values.size() >= kSums; values = values.subspan(kSums)) {
    fetch_ahead_of(values.data());
    fetch_ahead_of(&values[kSums / 2]);
#pragma GCC unroll 32
    for (std::size_t lane = 0; lane < kSums; lane += lanes) add_squares(values.data(), lane);
  }
  std::size_t lane = 0;
  for (; lane + lanes <= values.size(); lane += lanes) add_squares(values.data(), lane);
  for (; lane < values.size(); ++lane) sums[lane] += double{values[lane]} * values[lane];
#pragma GCC unroll 5
  for (std::size_t half = kSums / 2; half > 0; half /= 2) {
#pragma GCC unroll 16
    for (std::size_t low = 0; low < half; ++low) sums[low] += sums[low + half];
  }
  return sums[0];
}

void sums_of_squares_loop(std::span<const float> values, std::size_t width,
                          std::span<double> sums) {
  for (double& sum : sums) {
    const std::size_t count = std::min(width, values.size());
    sum = sum_of_squares(values.first(count));
    values = values.subspan(count);
  }
}

void scale_and_clamp_loop(std::span<const float> values, float factor, float limit,
                          std::span<float> result) {
  for_each_vector(values.size(), [=](auto at) HWY_ATTR {
    const Vector x = hn::Mul(at.load(values), splat(factor));
    const auto beyond = hn::Gt(hn::Abs(x), splat(limit));
    at.store(hn::IfThenElse(beyond, hn::CopySign(splat(limit), x), x), result);
  });
}

void dropout_loop(std::span<const float> x, double rate, RandomKey key, std::span<float> y) {
  const VectorDropout drop(rate, key);
  for_each_vector(x.size(), [=](auto at) HWY_ATTR { at.store(drop(at.load(x), at.index), y); });
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {

HWY_EXPORT(add_loop);
HWY_EXPORT(multiply_add_loop);
HWY_EXPORT(all_finite_loop);
HWY_EXPORT(sums_of_squares_loop);
HWY_EXPORT(scale_and_clamp_loop);
HWY_EXPORT(dropout_loop);
HWY_EXPORT(target_name);

void add(std::span<const float> a, std::span<const float> b, std::span<float> sum) {
  expect(a.size() == sum.size() && b.size() == sum.size(), "terms are as long as their sum");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(add_loop)(a, b, sum);
}

void multiply_add(std::span<const float> a, std::span<const float> b, std::span<const float> c,
                  std::span<float> result) {
  expect(a.size() == result.size() && b.size() == result.size() &&
             (c.empty() || c.size() == result.size()),
         "factors and terms are as long as their result");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(multiply_add_loop)(a, b, c, result);
}

bool all_finite(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(all_finite_loop)(values);
}

void sums_of_squares(std::span<const float> values, std::size_t width, std::span<double> sums) {
  expect(sums.size() == (values.size() + width - 1) / width, "each part has a sum");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(sums_of_squares_loop)(values, width, sums);
}

void scale_and_clamp(std::span<const float> values, float factor, float limit,
                     std::span<float> result) {
  expect(values.size() == result.size(), "values are as long as their result");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(scale_and_clamp_loop)(values, factor, limit, result);
}

void dropout(std::span<const float> x, double rate, RandomKey key, std::span<float> y) {
  expect(x.size() == y.size() && x.size() <= (1ULL << 32U), "dropout has a counter for each value");
  expect(rate >= 0 && rate < 1, "dropout keeps something");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(dropout_loop)(x, rate, key, y);
}

std::string vector_instruction_set() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace holdfast
#endif
