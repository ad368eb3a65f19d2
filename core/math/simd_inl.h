// What the SIMD loops share. Highway compiles a source once for each instruction set, and this
// guard lets the header in once each time.
#if defined(HOLDFAST_CORE_MATH_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HOLDFAST_CORE_MATH_SIMD_INL_H
#undef HOLDFAST_CORE_MATH_SIMD_INL_H
#else
#define HOLDFAST_CORE_MATH_SIMD_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector zeros() { return hn::Zero(Floats()); }
HWY_INLINE float sum_of(Vector lanes) { return hn::GetLane(hn::SumOfLanes(Floats(), lanes)); }

/// A place in a run of floats with a whole vector after it.
struct Whole {
  std::size_t index;

  HWY_INLINE Vector load(std::span<const float> values, float /*padding*/ = 0) const {
    return hn::LoadU(Floats(), values.data() + index);
  }
  HWY_INLINE void store(Vector lanes, std::span<float> values) const {
    hn::StoreU(lanes, Floats(), values.data() + index);
  }
  static HWY_INLINE Vector without_padding(Vector lanes) { return lanes; }
};

/// The last few floats of a run. They are padded to a vector, so that they round as the others do.
struct Tail {
  using Padded = std::array<float, hn::MaxLanes(Floats())>;

  std::size_t index;
  std::size_t count;

  HWY_INLINE Vector load(std::span<const float> values, float padding = 0) const {
    if constexpr (!HWY_MEM_OPS_MIGHT_FAULT) {
      const auto mask = hn::FirstN(Floats(), count);
      return hn::IfThenElse(mask, hn::MaskedLoad(mask, Floats(), values.data() + index),
                            splat(padding));
    }
    Padded padded;
    padded.fill(padding);
    std::copy_n(values.data() + index, count, padded.data());
    return hn::LoadU(Floats(), padded.data());
  }
  HWY_INLINE void store(Vector lanes, std::span<float> values) const {
    if constexpr (!HWY_MEM_OPS_MIGHT_FAULT) {
      return hn::BlendedStore(lanes, hn::FirstN(Floats(), count), Floats(), values.data() + index);
    }
    Padded padded;
    hn::StoreU(lanes, Floats(), padded.data());
    std::copy_n(padded.data(), count, values.data() + index);
  }
  /// Zeroes the elements beyond the run, so that they add nothing to a sum.
  HWY_INLINE Vector without_padding(Vector lanes) const {
    return hn::IfThenElseZero(hn::FirstN(Floats(), count), lanes);
  }
};

/// Calls `body` with each Whole of a run of `count` floats, then with its Tail if it has one.
template <class Body>
HWY_INLINE void for_each_vector(std::size_t count, const Body& body) {
  const std::size_t lanes = hn::Lanes(Floats());
  std::size_t index = 0;
  for (; index + lanes <= count; index += lanes) body(Whole{index});
  if (index < count) body(Tail{index, count - index});
}

/// Covers a run of `count` floats with ever shorter vectors, calling `body(tag, index)` for each.
/// For runs so short that padding a Tail would be most of the work.
template <class Body>
HWY_INLINE void for_each_piece(std::size_t count, const Body& body) {
  std::size_t index = 0;
  const auto cover = [&](auto tag) HWY_ATTR {
    for (; index + hn::Lanes(tag) <= count; index += hn::Lanes(tag)) body(tag, index);
  };
  cover(Floats());
  if (index == count) return;
  cover(hn::CappedTag<float, 8>());
  cover(hn::CappedTag<float, 4>());
  cover(hn::CappedTag<float, 1>());
}

inline constexpr std::size_t kTwoPages = 8192;

/// Prefetches for a pass over more memory than the caches hold, since the processor's own
/// prefetcher starts afresh on every page. It is harmless past the end.
HWY_INLINE void fetch_ahead_of(const float* place, std::size_t bytes_ahead = kTwoPages) {
  const auto address = reinterpret_cast<std::uintptr_t>(place) + bytes_ahead;
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// Below this, e^x is no longer a normal float.
inline constexpr float kLeastExponent = -88;

// Highway's exponentials turn NaN into a number, which would hide a model that has diverged.

/// e^x, for x ≤ 0.
HWY_INLINE Vector exp_of_negative(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(Floats(), hn::Max(x, splat(kLeastExponent))));
}

/// e^x - 1, for x ≤ 0.
HWY_INLINE Vector expm1_of_negative(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Expm1(Floats(), hn::Max(x, splat(kLeastExponent))));
}

/// max(x, 0), but NaN for NaN.
HWY_INLINE Vector positive_part(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, zeros()), x); }

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = exp_of_negative(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, zeros()), small, splat(1)), hn::Add(splat(1), small));
}

/// log(1 + e^-|x|): what softplus adds to the positive part.
HWY_INLINE Vector softplus_excess(Vector x) {
  return hn::Log1p(Floats(), exp_of_negative(hn::Neg(hn::Abs(x))));
}

}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
