#include "core/math/update.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/base/error.h"
#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/math/update.cc"
#include <hwy/foreach_target.h>

#include "core/math/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

using Kind = UpdateRule::Kind;

// Roots and quotients are the exact ones. The approximate instructions differ between makers of
// processors, and these loops wait for memory anyway.

/// Moves the average in `state` towards `sample`, and returns it.
template <class Place>
HWY_INLINE Vector moving_average(Place at, std::span<float> state, Vector sample, float gain) {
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
    const Vector m = moving_average(at, runs.m, g, rule.one_minus_beta_1);
    const Vector v = moving_average(at, runs.v, hn::Mul(g, g), rule.one_minus_square_decay);
    return hn::Div(hn::Mul(splat(rule.rate), m), hn::Add(hn::Sqrt(v), splat(rule.epsilon)));
  } else {
    static_assert(
        kKind == Kind::adagrad || kKind == Kind::rmsprop || kKind == Kind::rmsprop_momentum,
        "each kind of update needs a branch of change_of");
    const Vector v = kKind == Kind::adagrad
                         ? accumulate(at, runs.v, hn::Mul(g, g), 1)
                         : moving_average(at, runs.v, hn::Mul(g, g), rule.one_minus_square_decay);
    const Vector scaled = hn::Div(plain, hn::Sqrt(hn::Add(v, splat(rule.epsilon))));
    return kKind == Kind::rmsprop_momentum ? accumulate(at, runs.m, scaled, rule.momentum) : scaled;
  }
}

/// The processor's own prefetcher starts afresh on every page, and falls behind on five runs. The
/// next call usually goes on where this one ends, so the requests do not stop short of the end.
HWY_INLINE void prefetch_ahead(const UpdateRuns& runs, std::size_t index) {
  const auto request = [&](std::span<const float> run) {
    constexpr std::size_t kBytesAhead = 1024;
    if (!run.empty()) fetch_ahead_of(run.data() + index, kBytesAhead);
  };
  request(runs.gradient_sum);
  request(runs.weights);
  request(runs.next_weights);
  request(runs.m);
  request(runs.v);
  request(runs.extra);
}

/// Updates the state, and returns the next weights.
template <class Place>
HWY_INLINE Vector ftrl_update(const UpdateRule& rule, const UpdateRuns& runs, Place at, Vector w,
                              Vector g) {
  const Vector rate = splat(rule.rate);
  const Vector old_root = hn::Sqrt(at.load(runs.v));
  const Vector root = hn::Sqrt(accumulate(at, runs.v, hn::Mul(g, g), 1));
  const Vector pull = hn::Sub(splat(2 * rule.l2_shrinkage), hn::Div(hn::Sub(root, old_root), rate));
  const Vector m = accumulate(at, runs.m, hn::MulAdd(pull, w, g), 1);
  const Vector excess = hn::Sub(hn::Min(hn::Max(m, splat(-rule.l1)), splat(rule.l1)), m);
  const Vector curvature =
      hn::Add(hn::Div(hn::Add(root, splat(rule.beta)), rate), splat(2 * rule.l2));
  return hn::IfThenZeroElse(hn::Eq(curvature, zeros()), hn::Div(excess, curvature));
}

template <class Place>
HWY_INLINE Vector gradient_of(const UpdateRule& rule, const UpdateRuns& runs, Place at, Vector w) {
  const Vector mean = hn::Mul(at.load(runs.gradient_sum), splat(rule.gradient_scale));
  return hn::MulAdd(splat(rule.penalty), w, mean);
}

// PyTorch's rules round where its kernels for the CPU do.

/// As `moving_average`, but from the nearer end, so that a gain of 1 gives the sample exactly.
template <class Place>
HWY_INLINE Vector interpolate(Place at, std::span<float> state, Vector sample, float gain) {
  if (gain < 0.5F) return moving_average(at, state, sample, gain);
  const Vector average = hn::MulAdd(hn::Sub(sample, at.load(state)), splat(gain - 1), sample);
  at.store(average, state);
  return average;
}

/// Multiplies v by `decay`, adds `gain`·g², and returns it.
template <class Place>
HWY_INLINE Vector add_square(Place at, std::span<float> v, Vector g, float decay, float gain) {
  const Vector sum = hn::MulAdd(hn::Mul(splat(gain), g), g, hn::Mul(at.load(v), splat(decay)));
  at.store(sum, v);
  return sum;
}

template <Kind kKind, class Place>
HWY_INLINE Vector torch_sgd_step(const UpdateRule& rule, const UpdateRuns& runs, Place at,
                                 Vector g) {
  if constexpr (kKind == Kind::torch_sgd) {
    return g;
  } else {
    const Vector old = at.load(runs.m);
    const auto is_unset =
        hn::And(hn::Eq(old, zeros()), hn::Lt(hn::CopySign(splat(1), old), zeros()));
    const Vector m = hn::IfThenElse(
        is_unset, g,
        hn::MulAdd(splat(rule.one_minus_dampening), g, hn::Mul(old, splat(rule.momentum))));
    // Adding zero turns -0, which would mean unset, into +0.
    at.store(hn::Add(m, zeros()), runs.m);
    return kKind == Kind::torch_nesterov ? hn::MulAdd(splat(rule.momentum), m, g) : m;
  }
}

/// Updates v and extra, and returns the square of the scale of the gradient.
template <Kind kKind, class Place>
HWY_INLINE Vector torch_square(const UpdateRule& rule, const UpdateRuns& runs, Place at, Vector g) {
  const Vector v = kKind == Kind::torch_adagrad
                       ? add_square(at, runs.v, g, 1, 1)
                       : add_square(at, runs.v, g, rule.square_decay, rule.one_minus_square_decay);
  if constexpr (kKind == Kind::torch_amsgrad) {
    const Vector old = at.load(runs.extra);
    const Vector most = hn::IfThenElse(hn::Lt(v, old), old, v);
    at.store(most, runs.extra);
    return most;
  } else if constexpr (traits_of(kKind).uses_extra) {
    const Vector mean = interpolate(at, runs.extra, g, rule.one_minus_square_decay);
    return hn::NegMulAdd(mean, mean, v);
  } else {
    return v;
  }
}

/// Updates the state, and returns the next weights.
template <Kind kKind, class Place>
HWY_INLINE Vector torch_update(const UpdateRule& rule, const UpdateRuns& runs, Place at, Vector w) {
  const Vector g = gradient_of(rule, runs, at, w);
  const Vector rate = splat(rule.rate);
  if constexpr (!traits_of(kKind).uses_v) {
    return hn::NegMulAdd(rate, torch_sgd_step<kKind>(rule, runs, at, g), w);
  } else {
    const Vector root = hn::Sqrt(torch_square<kKind>(rule, runs, at, g));
    const Vector divisor = hn::MulAdd(root, splat(rule.root_scale), splat(rule.epsilon));
    if constexpr (kKind == Kind::torch_adam || kKind == Kind::torch_amsgrad) {
      const Vector m = interpolate(at, runs.m, g, rule.one_minus_beta_1);
      return hn::Sub(hn::Mul(w, splat(rule.weight_scale)), hn::Div(hn::Mul(rate, m), divisor));
    } else if constexpr (traits_of(kKind).uses_m) {
      const Vector m = hn::Add(hn::Mul(at.load(runs.m), splat(rule.momentum)), hn::Div(g, divisor));
      at.store(m, runs.m);
      return hn::NegMulAdd(rate, m, w);
    } else {
      return hn::Sub(w, hn::Div(hn::Mul(rate, g), divisor));
    }
  }
}

template <Kind kKind, class Place>
HWY_INLINE void update_at(const UpdateRule& rule, const UpdateRuns& runs, Place at) {
  const Vector w = at.load(runs.weights);
  if constexpr (kKind == Kind::keep) {
    at.store(w, runs.next_weights);
  } else if constexpr (kKind == Kind::mean_change || kKind == Kind::mean_count) {
    const Vector mean = hn::Div(at.load(runs.gradient_sum), splat(rule.total_weight));
    const Vector change = kKind == Kind::mean_count ? hn::Round(mean) : mean;
    at.store(hn::IfThenElse(hn::Eq(change, zeros()), w, hn::Sub(w, change)), runs.next_weights);
  } else if constexpr (!is_keras(kKind)) {
    at.store(torch_update<kKind>(rule, runs, at, w), runs.next_weights);
  } else {
    const Vector g = gradient_of(rule, runs, at, w);
    const Vector shrunk = hn::NegMulAdd(splat(rule.shrink), w, w);
    if constexpr (kKind == Kind::ftrl) {
      // A warm-up starts at a rate of zero.
      at.store(rule.rate > 0 ? ftrl_update(rule, runs, at, shrunk, g) : w, runs.next_weights);
    } else {
      at.store(hn::Sub(shrunk, change_of<kKind>(rule, runs, at, g)), runs.next_weights);
    }
  }
}

/// The arguments are copies, which no store can alias, so that they stay in registers.
template <Kind kKind>
void update_run(const UpdateRule rule, const UpdateRuns runs) {
  for_each_vector(runs.weights.size(), [=](auto at) HWY_ATTR {
    prefetch_ahead(runs, at.index);
    update_at<kKind>(rule, runs, at);
  });
}

/// Updates a row's one v, and returns the rule for plain SGD with that row's rate.
HWY_INLINE UpdateRule with_row_rate(UpdateRule rule, const UpdateRuns& runs) {
  Vector squares = zeros();
  for_each_vector(runs.weights.size(), [&](auto at) HWY_ATTR {
    const Vector g = gradient_of(rule, runs, at, at.load(runs.weights));
    squares = hn::MulAdd(g, g, squares);
  });
  runs.v[0] += sum_of(squares) / static_cast<float>(runs.weights.size());
  rule.rate /= std::sqrt(runs.v[0] + rule.epsilon);
  return rule;
}

/// Rows of one weight, as a linear layer has, are put side by side to fill the vectors.
template <Kind kKind>
void update_single_weights(const UpdateRule& rule, std::span<const float> sums,
                           std::span<float* const> rows) {
  constexpr std::size_t kAtOnce = 64;
  constexpr std::size_t kMs = traits_of(kKind).uses_m ? 1 : 0;
  constexpr std::size_t kParts = 1 + kMs + (traits_of(kKind).uses_v ? 1 : 0);
  std::array<std::array<float, kAtOnce>, 3> parts{};
  std::array<float, kParts> no_row{};
  for (std::size_t first = 0; first < rows.size(); first += kAtOnce) {
    const std::size_t count = std::min(kAtOnce, rows.size() - first);
    const auto for_each_float = [&](const auto& visit) {
      for (std::size_t index = 0; index < count; ++index) {
        float* const row = rows[first + index] != nullptr ? rows[first + index] : no_row.data();
        for (std::size_t part = 0; part < kParts; ++part) visit(row[part], parts[part][index]);
      }
    };
    for_each_float([](const float& stored, float& copy) { copy = stored; });
    const UpdateRuns runs{.gradient_sum = sums.subspan(first, count),
                          .weights = parts[0],
                          .next_weights = parts[0],
                          .m = parts[1],
                          .v = parts[1 + kMs]};
    for_each_vector(count, [&](auto at) HWY_ATTR { update_at<kKind>(rule, runs, at); });
    for_each_float([](float& stored, const float& copy) { stored = copy; });
  }
}

template <Kind kKind>
void update_each(const UpdateRule rule, std::span<const float> sums, std::span<float* const> rows) {
  constexpr bool kIsRowwise = kKind == Kind::rowwise_adagrad;
  const std::size_t width = sums.size() / rows.size();
  if constexpr (!kIsRowwise) {
    if (width == 1) return update_single_weights<kKind>(rule, sums, rows);
  }
  for (std::size_t index = 0; index < rows.size(); ++index) {
    float* const row = rows[index];
    if (row == nullptr) continue;
    UpdateRuns runs{.gradient_sum = sums.subspan(index * width, width),
                    .weights = {row, width},
                    .next_weights = {row, width}};
    if constexpr (traits_of(kKind).uses_m) runs.m = {row + width, width};
    if constexpr (traits_of(kKind).uses_v)
      runs.v = {row + width + runs.m.size(), kIsRowwise ? 1 : width};
    const UpdateRule& own = kIsRowwise ? with_row_rate(rule, runs) : rule;
    for_each_vector(
        width, [&](auto at) HWY_ATTR { update_at<kIsRowwise ? Kind::sgd : kKind>(own, runs, at); });
  }
}

template <Kind kKind>
using KindConstant = std::integral_constant<Kind, kKind>;

/// Calls `body` with `kind` as a constant, so that each kind has a loop of its own.
template <class Body>
void with_constant(Kind kind, const Body& body) {
  // clang-format off
  switch (kind) {
    case Kind::sgd:                     return body(KindConstant<Kind::sgd>());
    case Kind::momentum:                return body(KindConstant<Kind::momentum>());
    case Kind::nesterov:                return body(KindConstant<Kind::nesterov>());
    case Kind::adam:                    return body(KindConstant<Kind::adam>());
    case Kind::adagrad:                 return body(KindConstant<Kind::adagrad>());
    case Kind::rmsprop:                 return body(KindConstant<Kind::rmsprop>());
    case Kind::rmsprop_momentum:        return body(KindConstant<Kind::rmsprop_momentum>());
    case Kind::ftrl:                    return body(KindConstant<Kind::ftrl>());
    case Kind::rowwise_adagrad:         return body(KindConstant<Kind::rowwise_adagrad>());
    case Kind::torch_sgd:               return body(KindConstant<Kind::torch_sgd>());
    case Kind::torch_momentum:          return body(KindConstant<Kind::torch_momentum>());
    case Kind::torch_nesterov:          return body(KindConstant<Kind::torch_nesterov>());
    case Kind::torch_adam:              return body(KindConstant<Kind::torch_adam>());
    case Kind::torch_amsgrad:           return body(KindConstant<Kind::torch_amsgrad>());
    case Kind::torch_adagrad:           return body(KindConstant<Kind::torch_adagrad>());
    case Kind::torch_rmsprop:           return body(KindConstant<Kind::torch_rmsprop>());
    case Kind::torch_rmsprop_momentum:  return body(KindConstant<Kind::torch_rmsprop_momentum>());
    case Kind::torch_centered:          return body(KindConstant<Kind::torch_centered>());
    case Kind::torch_centered_momentum: return body(KindConstant<Kind::torch_centered_momentum>());
    case Kind::mean_change:             return body(KindConstant<Kind::mean_change>());
    case Kind::mean_count:              return body(KindConstant<Kind::mean_count>());
    case Kind::keep:                    return body(KindConstant<Kind::keep>());
  }
  // clang-format on
}

void update_loop(const UpdateRule& rule, const UpdateRuns& runs) {
  with_constant(rule.kind, [&](auto kind) { update_run<traits_of(kind()).for_dense>(rule, runs); });
}

void rows_loop(const UpdateRule& rule, std::span<const float> sums, std::span<float* const> rows) {
  with_constant(rule.kind, [&](auto kind) {
    if constexpr (updates_rows(kind())) update_each<kind()>(rule, sums, rows);
  });
}

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {

HWY_EXPORT(update_loop);
HWY_EXPORT(rows_loop);

void check_update(const UpdateRule& rule, const UpdateRuns& runs) {
  const std::size_t count = runs.weights.size();
  expect(runs.gradient_sum.size() == count && runs.next_weights.size() == count &&
             (!rule.uses_m() || runs.m.size() == count) &&
             (!rule.uses_v() || runs.v.size() == count) &&
             (!rule.uses_extra() || runs.extra.size() == count),
         "an update's runs have one length");
  expect(!rule.is_rowwise(), "a run has no rows");
}

void update_weights(const UpdateRule& rule, const UpdateRuns& runs) {
  check_update(rule, runs);
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(update_loop)(rule, runs);
}

void update_rows(const UpdateRule& rule, std::span<const float> gradient_sums,
                 std::span<float* const> rows) {
  expect(updates_rows(rule.kind), "a rule suits a table's rows");
  if (rows.empty()) return;
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(rows_loop)(rule, gradient_sums, rows);
}

}  // namespace holdfast
#endif
