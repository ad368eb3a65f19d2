#pragma once

#include "compute/image_ops.h"
#include "tests/gpu/comparison.h"

// The operations that have factors to round.

namespace holdfast {

inline void try_matmuls(Device& device, Stock& stock) {
  using Extents = std::array<std::size_t, 3>;
  for (const auto [m, k, n] :
       {Extents{1, 1, 1}, {7, 33, 5}, {64, 48, 80}, {131, 9, 1}, {3, 1, 40}}) {
    device.matmul(stock.matrix(m, k), stock.matrix(k, n), Transpose::neither, stock.matrix(m, n));
    device.matmul(stock.matrix(m, k), stock.matrix(n, k), Transpose::right, stock.matrix(m, n));
    device.matmul(stock.matrix(m, k), stock.matrix(m, n), Transpose::left, stock.matrix(k, n));
  }
  device.matmul(stock.matrix(0, 3), stock.matrix(0, 2), Transpose::left, stock.matrix(3, 2));
}

inline void try_convolution(Device& device, Stock& stock, const ConvolutionOp& step) {
  constexpr std::size_t kImages = 3;
  const auto x = [&] { return stock.floats(kImages * step.geometry.input.size()); };
  const auto y = [&] { return stock.floats(kImages * step.output().size()); };
  const auto kernel = [&] { return stock.floats(step.kernel_size()); };
  // Without a bias a call has an odd number of arrays, so each is tried aligned and not.
  for (const bool has_bias : {false, false, true}) {
    const auto bias = [&] {
      return has_bias ? stock.floats(step.output().channels) : std::span<float>();
    };
    device.images().convolve(step, x(), kernel(), bias(), y());
    device.images().convolve_kernel_gradient(step, x(), y(), kernel(), bias());
    device.images().convolve_input_gradient(step, kernel(), y(), x());
  }
}

inline void try_convolutions(Device& device, Stock& stock, bool is_depthwise) {
  const AxisGeometry same{.taps = 3, .before = 1, .after = 1};
  const AxisGeometry halving{.taps = 3, .stride = 2, .after = 1};
  const AxisGeometry stem{.taps = 7, .stride = 2, .before = 3, .after = 3};
  const AxisGeometry dilated{.taps = 2, .dilation = 3, .before = 3, .after = 1};
  const AxisGeometry skipping{.taps = 1, .stride = 3};
  for (const ConvolutionOp& step : {ConvolutionOp{{{6, 5, 8}, same, same}, 16, is_depthwise},
                                    ConvolutionOp{{{8, 7, 2}, halving, dilated}, 3, is_depthwise},
                                    ConvolutionOp{{{7, 8, 1}, dilated, skipping}, 1, is_depthwise},
                                    ConvolutionOp{{{9, 9, 3}, stem, stem}, 4, is_depthwise}}) {
    try_convolution(device, stock, step);
  }
}

}  // namespace holdfast
