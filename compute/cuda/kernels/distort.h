#pragma once

#include "compute/cuda/kernels/windows.h"

namespace holdfast {

/// A Distortion on the GPU.
struct Resampling {
  /// Takes each point of the result to its place in the image.
  AffineMap back;
  float gain;
  /// This times the sum of the image's values is added to each value.
  float lift;
};

/// The two pixels of an axis whose centres lie around a point.
struct PixelPair {
  GpuIndex first;
  GpuIndex second;
  /// The weight of the second pixel.
  float share;

  HOLDFAST_ANYWHERE static PixelPair around(double point, GpuIndex extent) {
    const double place = fmin(fmax(point - 0.5, 0.0), static_cast<double>(extent - 1));
    const auto first = static_cast<GpuIndex>(place);
    return {first, std::min(first + 1, extent - 1), static_cast<float>(place - first)};
  }
  HOLDFAST_ANYWHERE float blend(float at_first, float at_second) const {
    return at_first + (share * (at_second - at_first));
  }
};

/// Each index is an element of y.
struct DistortKernel {
  PixelGrid grid;
  const Resampling* resamplings;
  /// The sum of each image; null if no contrast changes.
  const float* sums;
  const float* x;
  float* y;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const PixelPlace place = grid.place(i);
    const Resampling& it = resamplings[place.image];
    const double right = place.column + 0.5;
    const double down = place.row + 0.5;
    const PixelPair rows = PixelPair::around(
        it.back.origin.y + (right * it.back.right.y) + (down * it.back.down.y), grid.height);
    const PixelPair columns = PixelPair::around(
        it.back.origin.x + (right * it.back.right.x) + (down * it.back.down.x), grid.width);
    const auto in_row = [&](GpuIndex row) {
      return columns.blend(x[grid.index(place.image, row, columns.first, place.channel)],
                           x[grid.index(place.image, row, columns.second, place.channel)]);
    };
    y[i] = (it.gain * rows.blend(in_row(rows.first), in_row(rows.second))) +
           (sums != nullptr ? it.lift * sums[place.image] : 0);
  }
};

}  // namespace holdfast
