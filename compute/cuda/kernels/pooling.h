#pragma once

#include "compute/cuda/kernels/windows.h"

namespace holdfast {

struct PoolWindows {
  WindowWay way;
  Reduction reduction;

  /// Calls `body` with the index of each value in the window of a result, row by row, until it
  /// returns false.
  template <class Body>
  HOLDFAST_ANYWHERE void visit(PixelPlace result, const Body& body) const {
    const IndexRun rows = way.down.pixels_under(result.row);
    const IndexRun columns = way.across.pixels_under(result.column);
    for (GpuIndex row = rows.first; row < rows.end; ++row) {
      for (GpuIndex column = columns.first; column < columns.end; ++column) {
        if (!body(way.input.index(result.image, row, column, result.channel))) return;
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

/// Each index is an element of y.
struct PoolKernel {
  PoolWindows windows;
  const float* x;
  float* y;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const PixelPlace place = windows.way.output.place(i);
    const bool is_max = windows.reduction == Reduction::max;
    float result = is_max ? -INFINITY : 0;
    windows.visit(place, [&](GpuIndex at) {
      if (!is_max) {
        result += x[at];
      } else if (x[at] > result || std::isnan(x[at])) {
        result = x[at];
      }
      return true;
    });
    y[i] = is_max ? result : result * windows.share(place);
  }
};

/// Each index is an element of x, which collects from the windows over it.
struct PoolGradientKernel {
  PoolWindows windows;
  const float* x;
  const float* y;
  const float* gradient;
  float* x_gradient;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const WindowWay& way = windows.way;
    const PixelPlace place = way.input.place(i);
    const IndexRun rows = way.down.stops_over(place.row);
    const IndexRun columns = way.across.stops_over(place.column);
    float sum = 0;
    for (GpuIndex row = rows.first; row < rows.end; ++row) {
      for (GpuIndex column = columns.first; column < columns.end; ++column) {
        const PixelPlace window{place.image, row, column, place.channel};
        const GpuIndex result = way.output.index(place.image, row, column, place.channel);
        if (windows.reduction != Reduction::max) {
          sum += gradient[result] * windows.share(window);
        } else if (x[i] == y[result] && is_first(window, i)) {
          sum += gradient[result];
        }
      }
    }
    x_gradient[i] = sum;
  }

  /// Of the values in the window that equal it.
  HOLDFAST_ANYWHERE bool is_first(PixelPlace window, GpuIndex i) const {
    GpuIndex first = i;
    windows.visit(window, [&](GpuIndex at) {
      first = at;
      return x[at] != x[i];
    });
    return first == i;
  }
};

}  // namespace holdfast
