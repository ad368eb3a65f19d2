#include "core/params/gradient_coding.h"

#include "core/base/error.h"

namespace holdfast {

void GradientCoding::add(std::span<const float> a, std::span<const float> b,
                         std::span<float> sum) const {
  is_packed_ ? math_->add_bf16(a, b, sum) : math_->add(a, b, sum);
}

void GradientCoding::encode(std::span<const float> values, std::span<float> coded) const {
  if (is_packed_) return math_->pack_bf16(values, coded);
  expect(values.size() == coded.size(), "values are as long as their copy");
  math_->copy(values, coded);
}

std::span<const float> GradientCoding::decode(std::span<const float> coded,
                                              std::span<float> scratch) const {
  if (!is_packed_) return coded;
  expect(scratch.size() >= 2 * coded.size(), "there is room to unpack");
  math_->unpack_bf16(coded, scratch.first(2 * coded.size()));
  return scratch.first(2 * coded.size());
}

}  // namespace holdfast
