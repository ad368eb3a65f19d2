#pragma once

#include "compute/cuda/kernels/common.h"

namespace holdfast {

/// A Standardizing on the GPU.
struct ColumnScales {
  const float* mean;
  const float* variance;
  float epsilon;
  const float* gamma;
  const float* beta;
  GpuIndex columns;

  HOLDFAST_ANYWHERE float inverse_deviation(GpuIndex column) const {
    return scalar::inverse_deviation(variance[column], epsilon);
  }
};

/// Each index is an element, here and in the next.
struct StandardizeKernel {
  ColumnScales scales;
  const float* x;
  float* y;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const GpuIndex column = i % scales.columns;
    y[i] = fmaf(x[i] - scales.mean[column], scales.gamma[column] * scales.inverse_deviation(column),
                scales.beta[column]);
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

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const GpuIndex column = i % scales.columns;
    const float scale = scales.inverse_deviation(column);
    // Moving all values alike, or spreading them, changes no result.
    const float lost = x == nullptr ? 0
                                    : per_row * fmaf((x[i] - scales.mean[column]) * scale,
                                                     gamma_gradient[column], beta_gradient[column]);
    gradient[i] = (gradient[i] - lost) * scales.gamma[column] * scale;
  }
};

/// A row less its mean, over its deviation.
struct StandardRow {
  const float* x;
  float mean;
  float scale;

  template <class Team>
  HOLDFAST_ANYWHERE static StandardRow of(const float* x, GpuIndex columns, float epsilon,
                                          Team team) {
    const auto count = static_cast<float>(columns);
    const float mean = team.sum(columns, [&](GpuIndex i) { return x[i]; }) / count;
    const float squares =
        team.sum(columns, [&](GpuIndex i) { return (x[i] - mean) * (x[i] - mean); });
    return {x, mean, scalar::inverse_deviation(squares / count, epsilon)};
  }
  HOLDFAST_ANYWHERE float at(GpuIndex i) const { return (x[i] - mean) * scale; }
};

/// Each index is a row, here and in the next.
struct NormalizeKernel {
  const float* x;
  GpuIndex columns;
  float epsilon;
  /// Both may be null.
  const float* gamma;
  const float* beta;
  float* y;

  template <class Team>
  HOLDFAST_ANYWHERE void operator()(GpuIndex row, Team team) const {
    const auto standard = StandardRow::of(x + (row * columns), columns, epsilon, team);
    team.each(columns, [&](GpuIndex i) {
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

  template <class Team>
  HOLDFAST_ANYWHERE void operator()(GpuIndex row, Team team) const {
    const auto standard = StandardRow::of(x + (row * columns), columns, epsilon, team);
    float* of_y = gradient + (row * columns);
    const auto count = static_cast<float>(columns);
    const auto of_standard = [&](GpuIndex i) { return of_y[i] * gamma[i]; };
    const float shift = team.sum(columns, of_standard) / count;
    const float stretch =
        team.sum(columns, [&](GpuIndex i) { return of_standard(i) * standard.at(i); }) / count;
    team.each(columns, [&](GpuIndex i) {
      of_y[i] = fmaf(-standard.at(i), stretch, of_standard(i) - shift) * standard.scale;
    });
  }
};

}  // namespace holdfast
