#include "compute/cpu/update.h"

#include <cstdint>

#include "base/error.h"
#include "compute/cpu/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/update.cc"
#include <hwy/foreach_target.h>

#include "compute/cpu/lanes_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

using Kind = UpdateRule::Kind;

// Roots and quotients are the exact ones. The approximate instructions differ between makers of
// processors, and these loops wait for memory anyway.

/// Moves the average in `state` towards `sample`, and returns it.
template <class Place>
HWY_INLINE Vector follow(Place at, std::span<float> state, Vector sample, float gain) {
  const Vector old = at.load(state);
  const Vector average = hn::MulAdd(hn::Sub(sample, old), splat(gain), old);
  at.store(average, state);
  return average;
}

/// Multiplies `state` by `decay`, adds `sample`, and returns it.
template <class Place>
HWY_INLINE Vector accumulate(Place at, std::span<float> state, Vector sample, float decay) {
  const Vector sum = hn::MulAdd(at.load(state), splat(decay), sample);
  at.store(sum, state);
  return sum;
}

/// Updates the state, and returns what the table in update.h calls the change.
template <Kind kKind, class Place>
HWY_INLINE Vector change_of(const UpdateRule& rule, const UpdateRuns& runs, Place at, Vector g) {
  const Vector plain = hn::Mul(splat(rule.rate), g);
  if constexpr (kKind == Kind::sgd) {
    return plain;
  } else if constexpr (kKind == Kind::momentum || kKind == Kind::nesterov) {
    const Vector m = accumulate(at, runs.m, hn::Neg(plain), rule.momentum);
    return kKind == Kind::nesterov ? hn::NegMulAdd(splat(rule.momentum), m, plain) : hn::Neg(m);
  } else if constexpr (kKind == Kind::adam) {
    const Vector m = follow(at, runs.m, g, rule.mean_gain);
    const Vector v = follow(at, runs.v, hn::Mul(g, g), rule.square_gain);
    return hn::Div(hn::Mul(splat(rule.rate), m), hn::Add(hn::Sqrt(v), splat(rule.epsilon)));
  } else {
    const Vector v = kKind == Kind::adagrad ? accumulate(at, runs.v, hn::Mul(g, g), 1)
                                            : follow(at, runs.v, hn::Mul(g, g), rule.square_gain);
    const Vector scaled = hn::Div(plain, hn::Sqrt(hn::Add(v, splat(rule.epsilon))));
    return kKind == Kind::rmsprop_momentum ? accumulate(at, runs.m, scaled, rule.momentum) : scaled;
  }
}

/// The processor's own prefetcher starts afresh on every page, and falls behind on five runs. The
/// next call usually goes on where this one ends, so the requests do not stop short of the end.
HWY_INLINE void prefetch_ahead(const UpdateRuns& runs, std::size_t index) {
  const auto request = [&](std::span<const float> run) {
    constexpr std::size_t kBytesAhead = 1024;
    if (run.empty()) return;
    const auto address = reinterpret_cast<std::uintptr_t>(run.data() + index) + kBytesAhead;
    __builtin_prefetch(
        reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
  };
  request(runs.gradient_sum);
  request(runs.weights);
  request(runs.next_weights);
  request(runs.m);
  request(runs.v);
}

/// The arguments are copies, which no store can alias, so that they stay in registers.
template <Kind kKind>
void update_by(const UpdateRule rule, const UpdateRuns runs) {
  for_each_vector(runs.weights.size(), [=](auto at) HWY_ATTR {
    prefetch_ahead(runs, at.index);
    const Vector w = at.load(runs.weights);
    const Vector mean = hn::Mul(at.load(runs.gradient_sum), splat(rule.gradient_scale));
    const Vector g = hn::MulAdd(splat(rule.penalty), w, mean);
    const Vector shrunk = hn::NegMulAdd(splat(rule.shrink), w, w);
    at.store(hn::Sub(shrunk, change_of<kKind>(rule, runs, at, g)), runs.next_weights);
  });
}

void update_loop(const UpdateRule& rule, const UpdateRuns& runs) {
  switch (rule.kind) {
    case Kind::sgd:
      update_by<Kind::sgd>(rule, runs);
      break;
    case Kind::momentum:
      update_by<Kind::momentum>(rule, runs);
      break;
    case Kind::nesterov:
      update_by<Kind::nesterov>(rule, runs);
      break;
    case Kind::adam:
      update_by<Kind::adam>(rule, runs);
      break;
    case Kind::adagrad:
      update_by<Kind::adagrad>(rule, runs);
      break;
    case Kind::rmsprop:
      update_by<Kind::rmsprop>(rule, runs);
      break;
    case Kind::rmsprop_momentum:
      update_by<Kind::rmsprop_momentum>(rule, runs);
      break;
  }
}

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {

HWY_EXPORT(update_loop);

void update_weights(const UpdateRule& rule, const UpdateRuns& runs) {
  const std::size_t count = runs.weights.size();
  expect(runs.gradient_sum.size() == count && runs.next_weights.size() == count &&
             (!rule.uses_m() || runs.m.size() == count) &&
             (!rule.uses_v() || runs.v.size() == count),
         "an update's runs have one length");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(update_loop)(rule, runs);
}

}  // namespace holdfast
#endif
