#pragma once

#include <algorithm>

#include "compute/cuda/kernels/quads.h"
#include "compute/image_ops.h"

namespace holdfast {

/// Where an element lies in a batch of images.
struct PixelPlace {
  GpuIndex image;
  GpuIndex row;
  GpuIndex column;
  GpuIndex channel;
};

/// Where a quad of a pixel's channels lies.
struct PixelQuad {
  /// Its `channel` counts quads.
  PixelPlace place;
  /// The index of the pixel's first channel.
  GpuIndex pixel;
  QuadPlace channels;
};

/// An ImageShape on the GPU.
struct PixelGrid {
  GpuIndex height;
  GpuIndex width;
  GpuIndex channels;

  static PixelGrid of(const ImageShape& shape) {
    return {static_cast<GpuIndex>(shape.height), static_cast<GpuIndex>(shape.width),
            static_cast<GpuIndex>(shape.channels)};
  }
  HOLDFAST_ANYWHERE PixelPlace place(GpuIndex i) const {
    const GpuIndex pixel = i / channels;
    return {pixel / width / height, pixel / width % height, pixel % width, i % channels};
  }
  /// Each pixel has quads of its own, and its last may be short.
  HOLDFAST_ANYWHERE PixelQuad quad(GpuIndex number) const {
    const GpuIndex quads = QuadPlace::in(channels);
    const PixelPlace at = PixelGrid{height, width, quads}.place(number);
    return {at, number / quads * channels, QuadPlace::of(at.channel, channels)};
  }
  /// The quads of images that have so many values in all.
  std::size_t quads_in(std::size_t values) const {
    return values / channels * QuadPlace::in(channels);
  }
  HOLDFAST_ANYWHERE GpuIndex index(GpuIndex image, GpuIndex row, GpuIndex column,
                                   GpuIndex channel) const {
    return (((((image * height) + row) * width) + column) * channels) + channel;
  }
};

/// From `first` up to, and without, `end`.
struct IndexRun {
  GpuIndex first;
  GpuIndex end;
};

/// A AxisGeometry on the GPU, over `extent` pixels.
struct GpuAxis {
  GpuIndex taps;
  GpuIndex stride;
  GpuIndex dilation;
  GpuIndex before;
  GpuIndex extent;
  GpuIndex stops;

  static GpuAxis of(const AxisGeometry& along, std::size_t extent) {
    const auto narrow = [](std::size_t count) { return static_cast<GpuIndex>(count); };
    return {narrow(along.taps),   narrow(along.stride), narrow(along.dilation),
            narrow(along.before), narrow(extent),       narrow(along.stops(extent))};
  }
  /// `extent` or more in the padding, on either side.
  HOLDFAST_ANYWHERE GpuIndex pixel(GpuIndex stop, GpuIndex tap) const {
    return (stop * stride) + (tap * dilation) - before;
  }
  /// The stop at which `tap` lies on `pixel`; `stops` or more if there is none.
  HOLDFAST_ANYWHERE GpuIndex stop(GpuIndex pixel, GpuIndex tap) const {
    if (pixel + before < tap * dilation) return stops;
    const GpuIndex start = pixel + before - (tap * dilation);
    return start % stride == 0 ? start / stride : stops;
  }
  /// The pixels under one position of the window. Both this and `stops_over` assume no dilation.
  HOLDFAST_ANYWHERE IndexRun pixels_under(GpuIndex stop) const {
    const GpuIndex start = stop * stride;
    return {std::max(start, before) - before, std::min(start + taps - before, extent)};
  }
  HOLDFAST_ANYWHERE IndexRun stops_over(GpuIndex pixel) const {
    const GpuIndex padded = pixel + before;
    return {padded < taps ? 0 : ((padded - taps) / stride) + 1,
            std::min((padded / stride) + 1, stops)};
  }
};

/// A WindowGeometry on the GPU.
struct GpuWindow {
  PixelGrid input;
  PixelGrid output;
  GpuAxis down;
  GpuAxis across;

  static GpuWindow of(const WindowGeometry& geometry, const ImageShape& output) {
    return {PixelGrid::of(geometry.input), PixelGrid::of(output),
            GpuAxis::of(geometry.down, geometry.input.height),
            GpuAxis::of(geometry.across, geometry.input.width)};
  }
};

}  // namespace holdfast
