#include "compute/cpu/kernels.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/activations.cc"
#include <hwy/foreach_target.h>

#include "core/math/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

// Each function has a `value` at x and a `slope`. The slope is told from the value y where it can
// be, and from x where `slope_needs_argument`.

HWY_INLINE Vector by_sign(Vector x, Vector if_positive, Vector otherwise) {
  return hn::IfThenElse(hn::Gt(x, zeros()), if_positive, otherwise);
}

struct Identity {
  static HWY_INLINE Vector value(Vector x) { return x; }
  static HWY_INLINE Vector slope(Vector /*y*/) { return splat(1); }
};

struct Relu {
  static HWY_INLINE Vector value(Vector x) { return positive_part(x); }
  static HWY_INLINE Vector slope(Vector y) { return by_sign(y, splat(1), zeros()); }
};

struct LeakyRelu {
  static constexpr float kLeak = 0.2F;
  static HWY_INLINE Vector value(Vector x) { return by_sign(x, x, hn::Mul(x, splat(kLeak))); }
  static HWY_INLINE Vector slope(Vector y) { return by_sign(y, splat(1), splat(kLeak)); }
};

struct Elu {
  static HWY_INLINE Vector value(Vector x) {
    return by_sign(x, x, expm1_of_negative(hn::Neg(hn::Abs(x))));
  }
  static HWY_INLINE Vector slope(Vector y) { return by_sign(y, splat(1), hn::Add(y, splat(1))); }
};

struct Selu {
  static constexpr float kScale = 1.05070098F;
  static constexpr float kFloor = kScale * 1.67326324F;
  static HWY_INLINE Vector value(Vector x) {
    return hn::Mul(Elu::value(x), by_sign(x, splat(kScale), splat(kFloor)));
  }
  static HWY_INLINE Vector slope(Vector y) {
    return hn::IfThenElse(hn::Lt(y, zeros()), hn::Add(y, splat(kFloor)), splat(kScale));
  }
};

/// x times the normal distribution function at x.
struct Gelu {
  static HWY_INLINE Vector density(Vector x) {
    return hn::Mul(splat(0.39894228F), exp_of_negative(hn::Mul(splat(-0.5F), hn::Mul(x, x))));
  }
  /// Abramowitz and Stegun's formula 26.2.17, which is within 7.5e-8.
  static HWY_INLINE Vector distribution(Vector x) {
    const Vector t = hn::Div(splat(1), hn::MulAdd(splat(0.2316419F), hn::Abs(x), splat(1)));
    Vector series = splat(1.330274429F);
    for (const float term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F}) {
      series = hn::MulAdd(series, t, splat(term));
    }
    const Vector tail = hn::Mul(density(x), hn::Mul(series, t));
    return by_sign(x, hn::Sub(splat(1), tail), tail);
  }
  static HWY_INLINE Vector value(Vector x) { return hn::Mul(x, distribution(x)); }
  static HWY_INLINE Vector slope(Vector x) { return hn::MulAdd(x, density(x), distribution(x)); }
};

struct Silu {
  static HWY_INLINE Vector value(Vector x) { return hn::Mul(x, sigmoid(x)); }
  static HWY_INLINE Vector slope(Vector x) {
    const Vector gate = sigmoid(x);
    return hn::Mul(gate, hn::MulAdd(x, hn::Sub(splat(1), gate), splat(1)));
  }
};

struct Sigmoid {
  static HWY_INLINE Vector value(Vector x) { return sigmoid(x); }
  static HWY_INLINE Vector slope(Vector y) { return hn::Mul(y, hn::Sub(splat(1), y)); }
};

struct Tanh {
  static HWY_INLINE Vector value(Vector x) {
    const Vector e = expm1_of_negative(hn::Mul(splat(-2), hn::Abs(x)));
    return hn::CopySign(hn::Div(e, hn::Add(e, splat(2))), x);
  }
  static HWY_INLINE Vector slope(Vector y) { return hn::NegMulAdd(y, y, splat(1)); }
};

struct Softplus {
  static HWY_INLINE Vector value(Vector x) { return hn::Add(positive_part(x), softplus_excess(x)); }
  static HWY_INLINE Vector slope(Vector y) { return hn::Neg(expm1_of_negative(hn::Neg(y))); }
};

template <class Visitor>
HWY_INLINE void visit(Nonlinearity function, const Visitor& visitor) {
  switch (function) {
    case Nonlinearity::identity:
      visitor(Identity());
      break;
    case Nonlinearity::relu:
      visitor(Relu());
      break;
    case Nonlinearity::leaky_relu:
      visitor(LeakyRelu());
      break;
    case Nonlinearity::elu:
      visitor(Elu());
      break;
    case Nonlinearity::selu:
      visitor(Selu());
      break;
    case Nonlinearity::gelu:
      visitor(Gelu());
      break;
    case Nonlinearity::silu:
      visitor(Silu());
      break;
    case Nonlinearity::sigmoid:
      visitor(Sigmoid());
      break;
    case Nonlinearity::tanh:
      visitor(Tanh());
      break;
    case Nonlinearity::softplus:
      visitor(Softplus());
      break;
  }
}

template <class Place>
HWY_INLINE Vector load_biased(Place at, std::span<const float> x, std::span<const float> bias) {
  return bias.empty() ? at.load(x) : hn::Add(at.load(x), at.load(bias));
}

template <class Function>
void activate_row(std::span<const float> x, std::span<const float> bias, std::span<float> y) {
  for_each_vector(
      x.size(), [=](auto at) HWY_ATTR { at.store(Function::value(load_biased(at, x, bias)), y); });
}

/// The slope is taken at `known + bias`. Adds the row to `bias_gradient`, if there is one.
template <class Function>
void gradient_row(std::span<const float> known, std::span<const float> bias,
                  std::span<float> gradient, std::span<float> bias_gradient) {
  for_each_vector(gradient.size(), [=](auto at) HWY_ATTR {
    const Vector result = hn::Mul(at.load(gradient), Function::slope(load_biased(at, known, bias)));
    at.store(result, gradient);
    if (!bias_gradient.empty()) at.store(hn::Add(at.load(bias_gradient), result), bias_gradient);
  });
}

void activate_loop(const ActivationOp& step) {
  visit(step.function, [&]<class Function>(Function) HWY_ATTR {
    const std::size_t rows = step.x.rows();
    for (std::size_t row = 0; row < rows; ++row) {
      activate_row<Function>(step.x.row(row), step.bias, step.y.row(row));
    }
  });
}

void gradient_loop(const ActivationOp& step, Matrix gradient, std::span<float> bias_gradient) {
  const bool from_argument = slope_needs_argument(step.function);
  const ConstMatrix known = from_argument ? step.x : ConstMatrix(step.y);
  const std::span<const float> bias = from_argument ? step.bias : std::span<const float>();
  visit(step.function, [&]<class Function>(Function) HWY_ATTR {
    const std::size_t rows = known.rows();
    for (std::size_t row = 0; row < rows; ++row) {
      gradient_row<Function>(known.row(row), bias, gradient.row(row), bias_gradient);
    }
  });
}

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {

HWY_EXPORT(activate_loop);
HWY_EXPORT(gradient_loop);

void activate(const ActivationOp& step) {
  expect(same_shape(step.x, step.y), "an activation keeps its shape");
  expect(step.bias.empty() || step.bias.size() == step.x.columns(), "a bias is as long as a row");
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(activate_loop)(step);
}

void activation_gradient(const ActivationOp& step, Matrix gradient,
                         std::span<float> bias_gradient) {
  expect(same_shape(step.y, gradient) &&
             (bias_gradient.empty() || bias_gradient.size() == step.bias.size()),
         "a gradient has the shape of its subject");
  std::ranges::fill(bias_gradient, 0.0F);
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(gradient_loop)(step, gradient, bias_gradient);
}

}  // namespace holdfast
#endif
