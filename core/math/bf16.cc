#include "core/math/bf16.h"

#include <cstdint>

#include "core/base/error.h"
#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/math/bf16.cc"
#include <hwy/foreach_target.h>

#include "core/math/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

/// Highway's own conversion truncates.
template <class Tag>
HWY_INLINE hn::Vec<Tag> rounded(Tag floats, hn::Vec<Tag> x) {
  const hn::RebindToUnsigned<Tag> words;
  const auto bits = hn::BitCast(words, x);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto nearest = hn::Add(hn::Add(bits, odd), hn::Set(words, 0x7FFFU));
  const auto quiet = hn::Or(bits, hn::Set(words, 0x400000U));
  const auto chosen = hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(x)), quiet, nearest);
  return hn::BitCast(floats, hn::And(chosen, hn::Set(words, 0xFFFF0000U)));
}

void add_bf16_loop(std::span<const float> a, std::span<const float> b, std::span<float> sum) {
  const Floats floats;
  for_each_vector(sum.size(), [=](auto at) HWY_ATTR {
    const Vector exact = hn::Add(rounded(floats, at.load(a)), rounded(floats, at.load(b)));
    at.store(rounded(floats, exact), sum);
  });
}

void pack_bf16_loop(std::span<const float> values, std::uint16_t* halves) {
  for_each_piece(values.size(), [=](auto floats, std::size_t index) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(floats)> words;
    const hn::RebindToSigned<decltype(floats)> integers;
    const hn::Rebind<std::uint16_t, decltype(floats)> shorts;
    const auto bits = hn::BitCast(words, rounded(floats, hn::LoadU(floats, &values[index])));
    const auto high = hn::BitCast(integers, hn::ShiftRight<16>(bits));
    hn::StoreU(hn::DemoteTo(shorts, high), shorts, halves + index);
  });
}

void unpack_bf16_loop(const std::uint16_t* halves, std::span<float> values) {
  for_each_piece(values.size(), [=](auto floats, std::size_t index) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(floats)> words;
    const hn::Rebind<std::uint16_t, decltype(floats)> shorts;
    const auto bits = hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(shorts, halves + index)));
    hn::StoreU(hn::BitCast(floats, bits), floats, &values[index]);
  });
}

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {

HWY_EXPORT(add_bf16_loop);
HWY_EXPORT(pack_bf16_loop);
HWY_EXPORT(unpack_bf16_loop);

void add_bf16(std::span<const float> a, std::span<const float> b, std::span<float> sum) {
  expect(a.size() == sum.size() && b.size() == sum.size(), "terms are as long as their sum");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(add_bf16_loop)(a, b, sum);
}

void pack_bf16(std::span<const float> values, std::span<float> packed) {
  expect(values.size() == 2 * packed.size(), "a packed float holds two values");
  HWY_DYNAMIC_DISPATCH(pack_bf16_loop)(values, reinterpret_cast<std::uint16_t*>(packed.data()));
}

void unpack_bf16(std::span<const float> packed, std::span<float> values) {
  expect(values.size() == 2 * packed.size(), "a packed float holds two values");
  const auto* halves = reinterpret_cast<const std::uint16_t*>(packed.data());
  HWY_DYNAMIC_DISPATCH(unpack_bf16_loop)(halves, values);
}

}  // namespace holdfast
#endif
