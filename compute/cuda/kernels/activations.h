#pragma once

#include "compute/cuda/kernels/quads.h"
#include "compute/device.h"

namespace holdfast {
namespace scalar {

inline constexpr float kLeak = 0.2F;
inline constexpr float kSeluScale = 1.05070098F;
inline constexpr float kSeluFloor = kSeluScale * 1.67326324F;

HOLDFAST_ANYWHERE inline float normal_distribution(float x) { return erfcf(x * -0.70710678F) / 2; }

HOLDFAST_ANYWHERE inline float value_of(Nonlinearity function, float x) {
  switch (function) {
    case Nonlinearity::relu:
      return positive_part(x);
    case Nonlinearity::leaky_relu:
      return x > 0 ? x : kLeak * x;
    case Nonlinearity::elu:
      return x > 0 ? x : expm1f(x);
    case Nonlinearity::selu:
      return x > 0 ? kSeluScale * x : kSeluFloor * expm1f(x);
    case Nonlinearity::gelu:
      return x * normal_distribution(x);
    case Nonlinearity::silu:
      return x * sigmoid(x);
    case Nonlinearity::sigmoid:
      return sigmoid(x);
    case Nonlinearity::tanh:
      return tanhf(x);
    case Nonlinearity::softplus:
      return softplus(x);
    case Nonlinearity::identity:
      break;
  }
  return x;
}

/// `known` is the function's argument if `slope_needs_argument`, and otherwise its result.
HOLDFAST_ANYWHERE inline float slope_of(Nonlinearity function, float known) {
  switch (function) {
    case Nonlinearity::relu:
      return known > 0 ? 1 : 0;
    case Nonlinearity::leaky_relu:
      return known > 0 ? 1 : kLeak;
    case Nonlinearity::elu:
      return known > 0 ? 1 : known + 1;
    case Nonlinearity::selu:
      return known < 0 ? known + kSeluFloor : kSeluScale;
    case Nonlinearity::gelu:
      return normal_distribution(known) + (known * 0.39894228F * expf(-known * known / 2));
    case Nonlinearity::silu:
      return sigmoid(known) * (1 + (known * (1 - sigmoid(known))));
    case Nonlinearity::sigmoid:
      return known * (1 - known);
    case Nonlinearity::tanh:
      return 1 - (known * known);
    case Nonlinearity::softplus:
      return -expm1f(-known);
    case Nonlinearity::identity:
      break;
  }
  return 1;
}

}  // namespace scalar

/// A matrix with a bias, which may be null, added to each row.
struct BiasedRows {
  const float* values;
  const float* bias;
  GpuIndex columns;

  HOLDFAST_ANYWHERE Quad load(QuadPlace at) const {
    const Quad plain = at.load(values);
    if (bias == nullptr) return plain;
    const Quad shift = at.load_by_column(bias, columns);
    return quad_of([&](GpuIndex element) { return plain[element] + shift[element]; });
  }
};

struct ActivateKernel {
  Nonlinearity function;
  BiasedRows x;
  float* y;

  HOLDFAST_ANYWHERE void operator()(QuadPlace at) const {
    const Quad sums = x.load(at);
    at.store(quad_of([&](GpuIndex element) { return scalar::value_of(function, sums[element]); }),
             y);
  }
};

struct SlopeKernel {
  Nonlinearity function;
  BiasedRows known;
  float* gradient;

  HOLDFAST_ANYWHERE void operator()(QuadPlace at) const {
    Quad result = at.load(gradient);
    const Quad values = known.load(at);
    for_elements(
        [&](GpuIndex element) { result[element] *= scalar::slope_of(function, values[element]); });
    at.store(result, gradient);
  }
};

/// It draws the numbers that core/math/vector.cc does.
struct DropoutKernel {
  const float* x;
  std::uint64_t key;
  std::uint32_t threshold;
  float factor;
  float* y;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    std::uint32_t draw = (i * 0x9E3779B9U) + static_cast<std::uint32_t>(key);
    draw = ((draw ^ (draw >> 16U)) * 0x7FEB352DU) + static_cast<std::uint32_t>(key >> 32U);
    draw = (draw ^ (draw >> 15U)) * 0x846CA68BU;
    y[i] = draw < threshold ? 0 : x[i] * factor;
  }
};

}  // namespace holdfast
