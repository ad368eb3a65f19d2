// Highway compiles a source once for each instruction set, and this guard lets the header in once
// each time.
#if defined(HOLDFAST_CORE_MATH_DROPOUT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HOLDFAST_CORE_MATH_DROPOUT_INL_H
#undef HOLDFAST_CORE_MATH_DROPOUT_INL_H
#else
#define HOLDFAST_CORE_MATH_DROPOUT_INL_H
#endif

#include "core/base/random.h"
#include "core/math/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {

/// Dropout of one vector at a time.
class VectorDropout {
 public:
  VectorDropout(double rate, RandomKey key)
      : key_(key.bits(0)),
        threshold_(static_cast<std::uint32_t>(rate * 0x1p32)),
        factor_(static_cast<float>(1 / (1 - rate))) {}

  /// `x` has the elements from `index` on.
  HWY_INLINE Vector operator()(Vector x, std::size_t index) const {
    const auto first = hn::Set(Words(), static_cast<std::uint32_t>(index));
    const auto draws = random_words(hn::Add(first, hn::Iota(Words(), 0)));
    const auto dropped = hn::RebindMask(Floats(), hn::Lt(draws, hn::Set(Words(), threshold_)));
    return hn::IfThenZeroElse(dropped, hn::Mul(x, splat(factor_)));
  }

 private:
  using Words = hn::RebindToUnsigned<Floats>;

  /// 32 random bits for each counter: a Weyl sequence through the "lowbias32" mixer, since few
  /// processors multiply 64-bit lanes quickly. The key's halves enter on either side of a round, so
  /// that no key's sequence is a shift of another's.
  HWY_INLINE hn::Vec<Words> random_words(hn::Vec<Words> counters) const {
    const Words words;
    auto x = hn::Mul(counters, hn::Set(words, 0x9E3779B9U));
    x = hn::Add(x, hn::Set(words, static_cast<std::uint32_t>(key_)));
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(words, 0x7FEB352DU));
    x = hn::Add(x, hn::Set(words, static_cast<std::uint32_t>(key_ >> 32U)));
    return hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(words, 0x846CA68BU));
  }

  std::uint64_t key_;
  std::uint32_t threshold_;
  float factor_;
};

}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
