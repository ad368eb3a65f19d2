#pragma once

#include "compute/cuda/kernels/quads.h"

namespace holdfast {

/// A StandardizeOp on the GPU.
struct ColumnScales {
  const float* mean;
  const float* variance;
  float epsilon;
  const float* gamma;
  const float* beta;
  GpuIndex columns;

  HOLDFAST_ANYWHERE Quad inverse_deviations(QuadPlace at) const {
    const Quad variances = at.load_by_column(variance, columns);
    return quad_of(
        [&](GpuIndex element) { return scalar::inverse_deviation(variances[element], epsilon); });
  }
  HOLDFAST_ANYWHERE Quad distances(QuadPlace at, const float* x) const {
    const Quad values = at.load(x);
    const Quad means = at.load_by_column(mean, columns);
    return quad_of([&](GpuIndex element) { return values[element] - means[element]; });
  }
};

/// Each index is an element, as in StandardizeGradientKernel.
struct StandardizeKernel {
  ColumnScales scales;
  const float* x;
  float* y;

  HOLDFAST_ANYWHERE void operator()(QuadPlace at) const {
    Quad result = scales.distances(at, x);
    const Quad gamma = at.load_by_column(scales.gamma, scales.columns);
    const Quad beta = at.load_by_column(scales.beta, scales.columns);
    const Quad scale = scales.inverse_deviations(at);
    for_elements([&](GpuIndex element) {
      result[element] = fmaf(result[element], gamma[element] * scale[element], beta[element]);
    });
    at.store(result, y);
  }
};

struct StandardizeGradientKernel {
  ColumnScales scales;
  /// The next four are for a step by the moments of x itself. Otherwise x is null.
  const float* x;
  const float* gamma_gradient;
  const float* beta_gradient;
  float per_row;
  float* gradient;

  HOLDFAST_ANYWHERE void operator()(QuadPlace at) const {
    Quad result = at.load(gradient);
    const Quad distance = x != nullptr ? scales.distances(at, x) : Quad{};
    const Quad gamma = at.load_by_column(scales.gamma, scales.columns);
    const Quad scale = scales.inverse_deviations(at);
    if (x != nullptr) {
      // Moving all values alike, or spreading them, changes no result.
      const Quad spread = at.load_by_column(gamma_gradient, scales.columns);
      const Quad shift = at.load_by_column(beta_gradient, scales.columns);
      for_elements([&](GpuIndex element) {
        result[element] -=
            per_row * fmaf(distance[element] * scale[element], spread[element], shift[element]);
      });
    }
    for_elements([&](GpuIndex element) { result[element] *= gamma[element] * scale[element]; });
    at.store(result, gradient);
  }
};

/// A row less its mean, over its deviation.
struct StandardRow {
  const float* x;
  float mean;
  float scale;

  template <class Warp>
  HOLDFAST_ANYWHERE static StandardRow of(const float* x, GpuIndex columns, float epsilon,
                                          Warp warp) {
    const auto count = static_cast<float>(columns);
    const float mean = warp.sum(columns, [&](GpuIndex i) { return x[i]; }) / count;
    const float squares =
        warp.sum(columns, [&](GpuIndex i) { return (x[i] - mean) * (x[i] - mean); });
    return {x, mean, scalar::inverse_deviation(squares / count, epsilon)};
  }
  HOLDFAST_ANYWHERE float at(GpuIndex i) const { return (x[i] - mean) * scale; }
};

/// Each index is a row, as in NormalizeGradientKernel.
struct NormalizeKernel {
  const float* x;
  GpuIndex columns;
  float epsilon;
  /// Both may be null.
  const float* gamma;
  const float* beta;
  float* y;

  template <class Warp>
  HOLDFAST_ANYWHERE void operator()(GpuIndex row, Warp warp) const {
    const auto standard = StandardRow::of(x + (row * columns), columns, epsilon, warp);
    warp.each(columns, [&](GpuIndex i) {
      y[(row * columns) + i] =
          gamma != nullptr ? fmaf(standard.at(i), gamma[i], beta[i]) : standard.at(i);
    });
  }
};

struct NormalizeGradientKernel {
  const float* x;
  GpuIndex columns;
  float epsilon;
  const float* gamma;
  float* gradient;

  template <class Warp>
  HOLDFAST_ANYWHERE void operator()(GpuIndex row, Warp warp) const {
    const auto standard = StandardRow::of(x + (row * columns), columns, epsilon, warp);
    float* of_y = gradient + (row * columns);
    const auto count = static_cast<float>(columns);
    const auto of_standard = [&](GpuIndex i) { return of_y[i] * gamma[i]; };
    const float shift = warp.sum(columns, of_standard) / count;
    const float stretch =
        warp.sum(columns, [&](GpuIndex i) { return of_standard(i) * standard.at(i); }) / count;
    warp.each(columns, [&](GpuIndex i) {
      of_y[i] = fmaf(-standard.at(i), stretch, of_standard(i) - shift) * standard.scale;
    });
  }
};

}  // namespace holdfast
