#include "core/math/vector.h"

#include <cstdint>

#include "core/base/error.h"
#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/math/vector.cc"
#include <hwy/foreach_target.h>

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

double sum_of_squares_loop(std::span<const float> values) {
  const hn::ScalableTag<double> doubles;
  const hn::Rebind<float, decltype(doubles)> floats;
  const std::size_t lanes = hn::Lanes(doubles);
  auto sums = hn::Zero(doubles);
  std::size_t index = 0;
  for (; index + lanes <= values.size(); index += lanes) {
    const auto x = hn::PromoteTo(doubles, hn::LoadU(floats, &values[index]));
    sums = hn::MulAdd(x, x, sums);
  }
  double sum = hn::GetLane(hn::SumOfLanes(doubles, sums));
  for (const double x : values.subspan(index)) sum += x * x;
  return sum;
}

void scale_loop(std::span<float> values, float factor) {
  for_each_vector(values.size(), [=](auto at) HWY_ATTR {
    at.store(hn::Mul(at.load(values), splat(factor)), values);
  });
}

void clamp_loop(std::span<float> values, float limit) {
  for_each_vector(values.size(), [=](auto at) HWY_ATTR {
    const Vector x = at.load(values);
    const auto beyond = hn::Gt(hn::Abs(x), splat(limit));
    at.store(hn::IfThenElse(beyond, hn::CopySign(splat(limit), x), x), values);
  });
}

using Words = hn::RebindToUnsigned<Floats>;

/// 32 random bits for each counter: a Weyl sequence through the "lowbias32" mixer, since few
/// processors multiply 64-bit lanes quickly. The key's halves enter on either side of a round, so
/// that no key's sequence is a shift of another's.
HWY_INLINE hn::Vec<Words> random_words(hn::Vec<Words> counters, std::uint64_t key) {
  const Words words;
  auto x = hn::Mul(counters, hn::Set(words, 0x9E3779B9U));
  x = hn::Add(x, hn::Set(words, static_cast<std::uint32_t>(key)));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(words, 0x7FEB352DU));
  x = hn::Add(x, hn::Set(words, static_cast<std::uint32_t>(key >> 32U)));
  return hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(words, 0x846CA68BU));
}

void dropout_loop(std::span<const float> x, double rate, std::uint64_t key, std::span<float> y) {
  const auto threshold = static_cast<std::uint32_t>(rate * 0x1p32);
  const auto factor = static_cast<float>(1 / (1 - rate));
  const Words words;
  const auto lane_numbers = hn::Iota(words, 0);
  for_each_vector(x.size(), [=](auto at) HWY_ATTR {
    const auto first = hn::Set(words, static_cast<std::uint32_t>(at.index));
    const auto draws = random_words(hn::Add(first, lane_numbers), key);
    const auto dropped = hn::RebindMask(Floats(), hn::Lt(draws, hn::Set(words, threshold)));
    at.store(hn::IfThenZeroElse(dropped, hn::Mul(at.load(x), splat(factor))), y);
  });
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
HWY_EXPORT(sum_of_squares_loop);
HWY_EXPORT(scale_loop);
HWY_EXPORT(clamp_loop);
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

double sum_of_squares(std::span<const float> values) {
  const FlushDenormals flush;
  return HWY_DYNAMIC_DISPATCH(sum_of_squares_loop)(values);
}

void scale(std::span<float> values, float factor) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(scale_loop)(values, factor);
}

void clamp(std::span<float> values, float limit) {
  HWY_DYNAMIC_DISPATCH(clamp_loop)(values, limit);
}

void dropout(std::span<const float> x, double rate, RandomKey key, std::span<float> y) {
  expect(x.size() == y.size() && x.size() <= (1ULL << 32U), "dropout has a counter for each value");
  expect(rate >= 0 && rate < 1, "dropout keeps something");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(dropout_loop)(x, rate, key.bits(0), y);
}

std::string vector_instruction_set() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace holdfast
#endif
