#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "compute/matrix.h"

namespace holdfast {

/// Images lie end to end, each row by row, with the channels of a pixel side by side.
struct ImageShape {
  std::size_t height = 1;
  std::size_t width = 1;
  std::size_t channels = 1;

  std::size_t size() const { return height * width * channels; }
  auto operator<=>(const ImageShape&) const = default;
};

/// How a window moves along one axis of an image.
struct Travel {
  std::size_t taps = 1;
  std::size_t stride = 1;
  /// From one tap to the next.
  std::size_t dilation = 1;
  /// The padding at either end.
  std::size_t before = 0;
  std::size_t after = 0;

  /// From the first tap to the last.
  std::size_t reach() const { return ((taps - 1) * dilation) + 1; }
  /// How many places it has on an axis of `extent` pixels: 0 if it does not fit.
  std::size_t stops(std::size_t extent) const {
    const std::size_t padded = before + extent + after;
    return padded < reach() ? 0 : ((padded - reach()) / stride) + 1;
  }
  auto operator<=>(const Travel&) const = default;
};

/// A window's way over each image. Every stop gives a pixel of the result.
struct Sweep {
  ImageShape input;
  Travel down;
  Travel across;

  ImageShape output(std::size_t channels) const {
    return {down.stops(input.height), across.stops(input.width), channels};
  }
  auto operator<=>(const Sweep&) const = default;
};

/// Its kernel is [taps down, taps across, input channels, filters], and its padding is zeros.
struct Convolving {
  Sweep sweep;
  std::size_t filters = 1;
  /// Then each input channel has that many filters to itself.
  bool is_depthwise = false;

  ImageShape output() const {
    return sweep.output(is_depthwise ? sweep.input.channels * filters : filters);
  }
  std::size_t kernel_size() const {
    return sweep.down.taps * sweep.across.taps * sweep.input.channels * filters;
  }
  auto operator<=>(const Convolving&) const = default;
};

/// Of the values of one channel in a window. Padding counts only in a `padded_mean`, as zeros.
enum class Reduction : std::uint8_t { max, sum, mean, padded_mean };

/// Its windows are not dilated, and each holds some of the image.
struct Pooling {
  Sweep sweep;
  Reduction reduction = Reduction::max;

  ImageShape output() const { return sweep.output(sweep.input.channels); }
};

/// gamma · (x - mean) / √(variance + epsilon) + beta, with one of each for every column of x.
struct Standardizing {
  std::span<const float> mean;
  std::span<const float> variance;
  double epsilon = 0;
  std::span<const float> gamma;
  std::span<const float> beta;
};

/// In pixels from an image's top left corner, so that the first pixel's centre is (0.5, 0.5).
struct ImagePoint {
  double x = 0;
  double y = 0;
};

/// An affine map of the plane.
struct Warp {
  /// Where a step to the right and a step down lead, and where (0, 0) goes.
  ImagePoint right{1, 0};
  ImagePoint down{0, 1};
  ImagePoint origin;

  ImagePoint operator()(ImagePoint point) const {
    return {origin.x + (point.x * right.x) + (point.y * down.x),
            origin.y + (point.x * right.y) + (point.y * down.y)};
  }

  Warp inverse() const {
    const double area = (right.x * down.y) - (right.y * down.x);
    Warp back{.right = {down.y / area, -right.y / area}, .down = {-down.x / area, right.x / area}};
    back.origin = back({-origin.x, -origin.y});
    return back;
  }
};

/// What becomes of one image.
struct Distortion {
  /// Takes each point of the image to its place in the result.
  Warp warp;
  /// Factors for the values' distances from the image's mean, and then for the values.
  double contrast = 1;
  double brightness = 1;
};

/// What one of a detector's anchors should say.
struct AnchorTarget {
  static constexpr std::int32_t kBackground = 0;
  /// It is taught nothing.
  static constexpr std::int32_t kIgnored = -1;

  /// One of those, or the place of its class among the logits.
  std::int32_t label = kBackground;
  /// Of an anchor with a class.
  std::array<float, 4> offsets{};
};

/// SSD's loss. An example has a smooth L1 loss of the offsets of its anchors with a class, and a
/// softmax cross-entropy of those and of the background's worst; of equally bad ones, the first.
/// Their sum is divided by the count of the former. If that is 0, it is taken for 1.
struct AnchorScoring {
  /// A row for each anchor of each example: four offsets, then the logits.
  ConstMatrix predictions;
  /// One for each row.
  std::span<const AnchorTarget> targets;
  /// Of one example.
  std::size_t anchors = 0;
  double negatives_per_positive = 3;
  double box_weight = 1;
};

/// Convolutions, pooling and their kin: a part of Device, under the same rules. `x` is a whole
/// number of images, and a `gradient` is that of the operation's `y`.
class ImageOps {
 public:
  virtual ~ImageOps() = default;

  /// `bias` is empty, or has a value for each channel of `y`. The first call for each shape, here
  /// and in the next two, may prepare a kernel, and throws Error if it cannot.
  virtual void convolve(const Convolving& step, std::span<const float> x,
                        std::span<const float> kernel, std::span<const float> bias,
                        std::span<float> y) = 0;
  /// `bias_gradient` may be empty.
  virtual void convolve_kernel_gradient(const Convolving& step, std::span<const float> x,
                                        std::span<const float> gradient,
                                        std::span<float> kernel_gradient,
                                        std::span<float> bias_gradient) = 0;
  virtual void convolve_input_gradient(const Convolving& step, std::span<const float> kernel,
                                       std::span<const float> gradient,
                                       std::span<float> x_gradient) = 0;

  /// The maximum of values with a NaN among them is NaN.
  virtual void pool(const Pooling& step, std::span<const float> x, std::span<float> y) = 0;
  /// Only a maximum reads `x` and `y`. Its gradient goes to the first value that equals it.
  virtual void pool_gradient(const Pooling& step, std::span<const float> x,
                             std::span<const float> y, std::span<const float> gradient,
                             std::span<float> x_gradient) = 0;

  /// Of each column. The variance is the biased one, and with no rows both are 0.
  virtual void moments(ConstMatrix x, std::span<float> mean, std::span<float> variance) = 0;
  virtual void standardize(const Standardizing& step, ConstMatrix x, Matrix y) = 0;
  /// For a step whose mean and variance are constants: turns `gradient` into that of x, in place.
  virtual void standardize_gradient(const Standardizing& step, Matrix gradient) = 0;
  /// The gradients of gamma and beta.
  virtual void standardize_tensor_gradients(const Standardizing& step, ConstMatrix x,
                                            ConstMatrix gradient, std::span<float> gamma_gradient,
                                            std::span<float> beta_gradient) = 0;
  /// With those, for a step by the `moments` of x itself: turns `gradient` into that of x, in
  /// place.
  virtual void standardize_batch_gradient(const Standardizing& step, ConstMatrix x,
                                          std::span<const float> gamma_gradient,
                                          std::span<const float> beta_gradient,
                                          Matrix gradient) = 0;
  /// factor · (a - b), element by element.
  virtual void scaled_difference(std::span<const float> a, std::span<const float> b, double factor,
                                 std::span<float> result) = 0;

  /// One distortion for each image. Pixels are interpolated bilinearly, and those at the edges go
  /// on beyond them.
  virtual void distort(const ImageShape& shape, std::span<const Distortion> distortions,
                       std::span<const float> x, std::span<float> y) = 0;

  /// Gives each example's loss. `gradient` is empty, or gets that of each loss by its predictions.
  virtual void score_anchors(const AnchorScoring& step, std::span<float> losses,
                             std::span<float> gradient) = 0;
  /// Multiplies each row by its factor.
  virtual void scale_rows(ConstMatrix x, std::span<const float> factors, Matrix y) = 0;
};

}  // namespace holdfast
