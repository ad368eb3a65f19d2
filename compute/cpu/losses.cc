#include "compute/cpu/kernels.h"

#include <limits>

#include "core/base/error.h"
#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/losses.cc"
#include <hwy/foreach_target.h>

#include "core/math/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

/// softmax(x) = e^(x - peak) / total, where no power can overflow.
struct Normalizer {
  float peak = 0;
  float total = 0;

  HWY_INLINE Vector probability(Vector x) const {
    return hn::Div(exp_of_negative(hn::Sub(x, splat(peak))), splat(total));
  }
};

Normalizer normalizer_of(std::span<const float> row) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  Vector peaks = splat(kLowest);
  for_each_vector(row.size(),
                  [&](auto at) HWY_ATTR { peaks = hn::Max(peaks, at.load(row, kLowest)); });
  const Vector peak = hn::MaxOfLanes(Floats(), peaks);
  Vector totals = zeros();
  for_each_vector(row.size(), [&](auto at) HWY_ATTR {
    totals = hn::Add(totals, at.without_padding(exp_of_negative(hn::Sub(at.load(row), peak))));
  });
  return {.peak = hn::GetLane(peak), .total = sum_of(totals)};
}

void softmax_loop(ConstMatrix x, Matrix y) {
  for (std::size_t row = 0; row < x.rows(); ++row) {
    const Normalizer normalizer = normalizer_of(x.row(row));
    for_each_vector(x.columns(), [&](auto at) HWY_ATTR {
      at.store(normalizer.probability(at.load(x.row(row))), y.row(row));
    });
  }
}

void softmax_gradient_loop(ConstMatrix y, Matrix gradient) {
  for (std::size_t row = 0; row < y.rows(); ++row) {
    const std::span<const float> p = y.row(row);
    const std::span<float> g = gradient.row(row);
    Vector products = zeros();
    for_each_vector(p.size(), [&](auto at) HWY_ATTR {
      products = hn::MulAdd(at.load(p), at.load(g), products);
    });
    const Vector expected = splat(sum_of(products));
    for_each_vector(p.size(), [&](auto at) HWY_ATTR {
      at.store(hn::Mul(at.load(p), hn::Sub(at.load(g), expected)), g);
    });
  }
}

/// A criterion's terms for outputs z and targets t, and their slopes along each.
struct Terms {
  Vector loss;
  Vector by_output;
  Vector by_target;
};

/// Sums `terms_of(z, t)` over `count` elements from `first` on, and stores their gradients.
template <class TermsOf>
HWY_INLINE float score_run(const LossOp& scoring, std::size_t first, std::size_t count,
                           const TermsOf& terms_of) {
  const Vector scale = splat(static_cast<float>(scoring.scale));
  Vector losses = zeros();
  for_each_vector(count, [&](auto at) HWY_ATTR {
    at.index += first;
    const Terms terms =
        terms_of(at.load(scoring.output.values()), at.load(scoring.target.values()));
    losses = hn::Add(losses, at.without_padding(terms.loss));
    if (!scoring.output_gradient.empty()) {
      at.store(hn::Mul(terms.by_output, scale), scoring.output_gradient);
    }
    if (!scoring.target_gradient.empty()) {
      at.store(hn::Mul(terms.by_target, scale), scoring.target_gradient);
    }
  });
  return sum_of(losses);
}

double softmax_cross_entropy(const LossOp& scoring) {
  const std::size_t columns = scoring.output.columns();
  double sum = 0;
  for (std::size_t row = 0; row < scoring.output.rows(); ++row) {
    const Normalizer normalizer = normalizer_of(scoring.output.row(row));
    const Vector log_total = hn::Log(Floats(), splat(normalizer.total));
    Vector masses = zeros();
    for_each_vector(columns, [&](auto at) HWY_ATTR {
      masses = hn::Add(masses, at.load(scoring.target.row(row)));
    });
    const Vector mass = splat(sum_of(masses));
    sum += score_run(scoring, row * columns, columns, [&](Vector z, Vector t) HWY_ATTR {
      const Vector surprise = hn::Add(hn::Sub(splat(normalizer.peak), z), log_total);
      return Terms{.loss = hn::Mul(t, surprise),
                   .by_output = hn::MulSub(normalizer.probability(z), mass, t),
                   .by_target = surprise};
    });
  }
  return sum;
}

/// For element-wise criteria. Floats sum short runs only, and a double sums the runs.
template <class TermsOf>
HWY_INLINE double score_elements(const LossOp& scoring, const TermsOf& terms_of) {
  constexpr std::size_t kRun = 1024;
  const std::size_t count = scoring.output.values().size();
  double sum = 0;
  for (std::size_t first = 0; first < count; first += kRun) {
    sum += score_run(scoring, first, std::min(kRun, count - first), terms_of);
  }
  return sum;
}

double sigmoid_cross_entropy(const LossOp& scoring) {
  return score_elements(scoring, [](Vector z, Vector t) HWY_ATTR {
    return Terms{.loss = hn::Add(hn::NegMulAdd(z, t, positive_part(z)), softplus_excess(z)),
                 .by_output = hn::Sub(sigmoid(z), t),
                 .by_target = hn::Neg(z)};
  });
}

double squared_error(const LossOp& scoring) {
  return score_elements(scoring, [](Vector z, Vector t) HWY_ATTR {
    const Vector error = hn::Sub(z, t);
    const Vector twice = hn::Add(error, error);
    return Terms{.loss = hn::Mul(error, error), .by_output = twice, .by_target = hn::Neg(twice)};
  });
}

double absolute_error(const LossOp& scoring) {
  return score_elements(scoring, [](Vector z, Vector t) HWY_ATTR {
    const Vector error = hn::Sub(z, t);
    const Vector sign = hn::IfThenZeroElse(hn::Eq(error, zeros()), hn::CopySign(splat(1), error));
    return Terms{.loss = hn::Abs(error), .by_output = sign, .by_target = hn::Neg(sign)};
  });
}

double huber(const LossOp& scoring) {
  return score_elements(scoring, [&](Vector z, Vector t) HWY_ATTR {
    const Vector error = hn::Sub(z, t);
    const Vector slope = hn::Min(hn::Max(error, splat(-scoring.delta)), splat(scoring.delta));
    return Terms{.loss = hn::Mul(slope, hn::NegMulAdd(splat(0.5F), slope, error)),
                 .by_output = slope,
                 .by_target = hn::Neg(slope)};
  });
}

double plain_sum(const LossOp& scoring) {
  return score_elements(scoring, [](Vector z, Vector /*t*/) HWY_ATTR {
    return Terms{.loss = z, .by_output = splat(1), .by_target = zeros()};
  });
}

double score_loop(const LossOp& scoring) {
  if (scoring.criterion == Criterion::value) return plain_sum(scoring);
  if (scoring.criterion == Criterion::softmax_cross_entropy) return softmax_cross_entropy(scoring);
  if (scoring.criterion == Criterion::sigmoid_cross_entropy) return sigmoid_cross_entropy(scoring);
  if (scoring.criterion == Criterion::absolute_error) return absolute_error(scoring);
  if (scoring.criterion == Criterion::huber) return huber(scoring);
  return squared_error(scoring);
}

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {

HWY_EXPORT(softmax_loop);
HWY_EXPORT(softmax_gradient_loop);
HWY_EXPORT(score_loop);

void softmax(ConstMatrix x, Matrix y) {
  expect(same_shape(x, y), "a softmax keeps its shape");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(softmax_loop)(x, y);
}

void softmax_gradient(ConstMatrix y, Matrix gradient) {
  expect(same_shape(y, gradient), "a gradient has the shape of its subject");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(softmax_gradient_loop)(y, gradient);
}

double score(const LossOp& scoring) {
  expect(same_shape(scoring.output, scoring.target), "an output has the shape of its target");
  for (const std::span<float> gradient : {scoring.output_gradient, scoring.target_gradient}) {
    expect(gradient.empty() || gradient.size() == scoring.output.values().size(),
           "a gradient has the shape of its subject");
  }
  const FlushDenormals flush;
  if (scoring.weights.empty()) return scoring.scale * HWY_DYNAMIC_DISPATCH(score_loop)(scoring);
  const std::size_t groups = scoring.weights.size();
  double sum = 0;
  for (std::size_t group = 0; group < groups; ++group) {
    const auto part = [&](auto all) {
      return all.subspan(group * (all.size() / groups), all.size() / groups);
    };
    sum += score({.criterion = scoring.criterion,
                  .output = {part(scoring.output.values()), scoring.output.columns()},
                  .target = {part(scoring.target.values()), scoring.output.columns()},
                  .scale = scoring.scale * scoring.weights[group],
                  .output_gradient = part(scoring.output_gradient),
                  .target_gradient = part(scoring.target_gradient),
                  .delta = scoring.delta});
  }
  return sum;
}

}  // namespace holdfast
#endif
