#pragma once

#include "compute/cuda/kernels/windows.h"

// Plain convolutions, for the depthwise ones and for whatever cuDNN cannot do deterministically.

namespace holdfast {

/// A ConvolutionOp on the GPU.
struct FilterBank {
  GpuWindow way;
  GpuIndex filters;
  bool is_depthwise;

  HOLDFAST_ANYWHERE GpuIndex weight(GpuIndex down, GpuIndex across, GpuIndex channel,
                                    GpuIndex filter) const {
    return (((((down * way.across.taps) + across) * way.input.channels) + channel) * filters) +
           filter;
  }
  HOLDFAST_ANYWHERE GpuIndex output_channel(GpuIndex channel, GpuIndex filter) const {
    return is_depthwise ? (channel * filters) + filter : filter;
  }
};

/// Each index is an element of y.
struct ConvolveKernel {
  FilterBank bank;
  const float* x;
  const float* kernel;
  /// May be null.
  const float* bias;
  float* y;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const GpuWindow& way = bank.way;
    const PixelPlace place = way.output.place(i);
    const GpuIndex filter = place.channel % bank.filters;
    const GpuIndex first = place.channel / bank.filters;
    const GpuIndex end = bank.is_depthwise ? first + 1 : way.input.channels;
    float sum = 0;
    for (GpuIndex down = 0; down < way.down.taps; ++down) {
      const GpuIndex row = way.down.pixel(place.row, down);
      for (GpuIndex across = 0; across < way.across.taps && row < way.input.height; ++across) {
        const GpuIndex column = way.across.pixel(place.column, across);
        for (GpuIndex channel = first; channel < end && column < way.input.width; ++channel) {
          sum = fmaf(x[way.input.index(place.image, row, column, channel)],
                     kernel[bank.weight(down, across, channel, filter)], sum);
        }
      }
    }
    y[i] = bias != nullptr ? sum + bias[place.channel] : sum;
  }
};

/// Each index is an element of x.
struct InputGradientKernel {
  FilterBank bank;
  const float* kernel;
  const float* gradient;
  float* x_gradient;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const GpuWindow& way = bank.way;
    const PixelPlace place = way.input.place(i);
    float sum = 0;
    for (GpuIndex down = 0; down < way.down.taps; ++down) {
      const GpuIndex row = way.down.stop(place.row, down);
      for (GpuIndex across = 0; across < way.across.taps && row < way.output.height; ++across) {
        const GpuIndex column = way.across.stop(place.column, across);
        for (GpuIndex filter = 0; filter < bank.filters && column < way.output.width; ++filter) {
          const GpuIndex channel = bank.output_channel(place.channel, filter);
          sum = fmaf(gradient[way.output.index(place.image, row, column, channel)],
                     kernel[bank.weight(down, across, place.channel, filter)], sum);
        }
      }
    }
    x_gradient[i] = sum;
  }
};

/// Each index is an element of `partials`: one weight's gradient over every `parts`th row of y.
struct FilterGradientKernel {
  FilterBank bank;
  const float* x;
  const float* gradient;
  /// The rows of y in all images.
  GpuIndex rows;
  GpuIndex weights;
  GpuIndex parts;
  float* partials;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const GpuWindow& way = bank.way;
    const PixelGrid layout{way.across.taps, way.input.channels, bank.filters};
    const auto [down, across, channel, filter] = layout.place(i % weights);
    double sum = 0;
    for (GpuIndex line = i / weights; line < rows; line += parts) {
      const GpuIndex image = line / way.output.height;
      const GpuIndex row = way.down.pixel(line % way.output.height, down);
      float in_line = 0;
      for (GpuIndex stop = 0; stop < way.output.width && row < way.input.height; ++stop) {
        const GpuIndex column = way.across.pixel(stop, across);
        if (column >= way.input.width) continue;
        const GpuIndex at = way.output.index(0, line, stop, bank.output_channel(channel, filter));
        in_line = fmaf(x[way.input.index(image, row, column, channel)], gradient[at], in_line);
      }
      sum += in_line;
    }
    partials[i] = static_cast<float>(sum);
  }
};

/// Pads or crops images. Each index is an element of `to`, whose corner lies at (`top`, `left`) in
/// `from`.
struct ReframeKernel {
  GpuNumbers from;
  PixelGrid from_grid;
  GpuNumbers to;
  PixelGrid to_grid;
  std::int32_t top;
  std::int32_t left;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const PixelPlace place = to_grid.place(i);
    const GpuIndex row = place.row + static_cast<GpuIndex>(top);
    const GpuIndex column = place.column + static_cast<GpuIndex>(left);
    const bool is_inside = row < from_grid.height && column < from_grid.width;
    to.set(i, is_inside ? from.get(from_grid.index(place.image, row, column, place.channel)) : 0);
  }
};

}  // namespace holdfast
