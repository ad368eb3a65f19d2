#pragma once

#include "compute/cuda/kernels/windows.h"

namespace holdfast {

struct PoolWindows {
  GpuWindow way;
  Reduction reduction;

  /// Calls `body` with the index of the first channel of each pixel in the window of a result, row
  /// by row.
  template <class Body>
  HOLDFAST_ANYWHERE void visit(PixelPlace result, const Body& body) const {
    const IndexRun rows = way.down.pixels_under(result.row);
    const IndexRun columns = way.across.pixels_under(result.column);
    for (GpuIndex row = rows.first; row < rows.end; ++row) {
      for (GpuIndex column = columns.first; column < columns.end; ++column) {
        body(way.input.index(result.image, row, column, 0));
      }
    }
  }

  /// What the sum of that window is multiplied by.
  HOLDFAST_ANYWHERE float share(PixelPlace result) const {
    if (reduction == Reduction::sum) return 1;
    const IndexRun rows = way.down.pixels_under(result.row);
    const IndexRun columns = way.across.pixels_under(result.column);
    return 1 / static_cast<float>(reduction == Reduction::mean
                                      ? (rows.end - rows.first) * (columns.end - columns.first)
                                      : way.down.taps * way.across.taps);
  }
};

/// Each index is a quad of channels of y, as in FindMaximaKernel.
struct PoolKernel {
  PoolWindows windows;
  const float* x;
  float* y;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const auto [place, pixel, at] = windows.way.output.quad(i);
    const bool is_max = windows.reduction == Reduction::max;
    Quad result = quad_of([&](GpuIndex /*element*/) { return is_max ? -INFINITY : 0; });
    windows.visit(place, [&, at = at](GpuIndex source) {
      const Quad values = at.load(x + source);
      for_elements([&](GpuIndex element) {
        if (!is_max) {
          result[element] += values[element];
        } else if (values[element] > result[element] || std::isnan(values[element])) {
          result[element] = values[element];
        }
      });
    });
    if (!is_max) {
      const float share = windows.share(place);
      for_elements([&](GpuIndex element) { result[element] *= share; });
    }
    at.store(result, y + pixel);
  }
};

/// Finds the first pixel of each window that equals its maximum.
struct FindMaximaKernel {
  static constexpr GpuIndex kNone = ~GpuIndex{0};

  PoolWindows windows;
  const float* x;
  const float* y;
  /// For each element of y, as PoolWindows::visit gives them.
  GpuIndex* sources;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const auto [place, pixel, at] = windows.way.output.quad(i);
    const Quad maxima = at.load(y + pixel);
    QuadOf<GpuIndex> found{{kNone, kNone, kNone, kNone}};
    windows.visit(place, [&, at = at](GpuIndex source) {
      const Quad values = at.load(x + source);
      for_elements([&](GpuIndex element) {
        if (found[element] == kNone && values[element] == maxima[element]) found[element] = source;
      });
    });
    at.store(found, sources + pixel);
  }
};

/// Each index is a quad of channels of x, which collects from the windows over it.
struct PoolGradientKernel {
  PoolWindows windows;
  /// From FindMaximaKernel. Only max pooling has them.
  const GpuIndex* sources;
  const float* gradient;
  float* x_gradient;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const GpuWindow& way = windows.way;
    const auto [place, pixel, at] = way.input.quad(i);
    const IndexRun rows = way.down.stops_over(place.row);
    const IndexRun columns = way.across.stops_over(place.column);
    Quad sum{};
    for (GpuIndex row = rows.first; row < rows.end; ++row) {
      for (GpuIndex column = columns.first; column < columns.end; ++column) {
        const GpuIndex result = way.output.index(place.image, row, column, 0);
        const Quad terms = at.load(gradient + result);
        if (sources == nullptr) {
          const float share = windows.share({place.image, row, column, 0});
          for_elements([&](GpuIndex element) { sum[element] += terms[element] * share; });
        } else {
          const QuadOf<GpuIndex> found = at.load(sources + result);
          for_elements([&, own = pixel](GpuIndex element) {
            sum[element] += found[element] == own ? terms[element] : 0;
          });
        }
      }
    }
    at.store(sum, x_gradient + pixel);
  }
};

}  // namespace holdfast
