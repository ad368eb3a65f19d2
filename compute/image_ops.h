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
struct AxisGeometry {
  std::size_t taps = 1;
  std::size_t stride = 1;
  /// Pixels from one tap of the kernel to the next.
  std::size_t dilation = 1;
  /// The padding at either end.
  std::size_t before = 0;
  std::size_t after = 0;

  /// The pixels that the window spans, from its first tap to its last.
  std::size_t reach() const { return ((taps - 1) * dilation) + 1; }
  /// The window's positions on an axis of `extent` pixels: 0 if it does not fit.
  std::size_t stops(std::size_t extent) const {
    const std::size_t padded = before + extent + after;
    return padded < reach() ? 0 : ((padded - reach()) / stride) + 1;
  }
  auto operator<=>(const AxisGeometry&) const = default;
};

/// How a window slides over each image. Every position gives a pixel of the result.
struct WindowGeometry {
  ImageShape input;
  AxisGeometry down;
  AxisGeometry across;

  ImageShape output(std::size_t channels) const {
    return {down.stops(input.height), across.stops(input.width), channels};
  }
  auto operator<=>(const WindowGeometry&) const = default;
};

/// A convolution. Its kernel is [taps down, taps across, input channels, filters], and its padding
/// is zeros.
struct ConvolutionOp {
  WindowGeometry geometry;
  std::size_t filters = 1;
  /// If true, each input channel has `filters` filters of its own.
  bool is_depthwise = false;

  ImageShape output() const {
    return geometry.output(is_depthwise ? geometry.input.channels * filters : filters);
  }
  std::size_t kernel_size() const {
    return geometry.down.taps * geometry.across.taps * geometry.input.channels * filters;
  }
  auto operator<=>(const ConvolutionOp&) const = default;
};

/// How the values of one channel in a window are combined. Padding counts only in a `padded_mean`,
/// as zeros.
enum class Reduction : std::uint8_t { max, sum, mean, padded_mean };

/// A pooling. Its windows are not dilated, and each covers some of the image.
struct PoolOp {
  WindowGeometry geometry;
  Reduction reduction = Reduction::max;

  ImageShape output() const { return geometry.output(geometry.input.channels); }
};

/// gamma · (x - mean) / √(variance + epsilon) + beta, with one of each for every column of x.
struct StandardizeOp {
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
struct AffineMap {
  /// Where a step to the right and a step down lead, and where (0, 0) goes.
  ImagePoint right{1, 0};
  ImagePoint down{0, 1};
  ImagePoint origin;

  ImagePoint operator()(ImagePoint point) const {
    return {origin.x + (point.x * right.x) + (point.y * down.x),
            origin.y + (point.x * right.y) + (point.y * down.y)};
  }

  AffineMap inverse() const {
    const double area = (right.x * down.y) - (right.y * down.x);
    AffineMap back{.right = {down.y / area, -right.y / area},
                   .down = {-down.x / area, right.x / area}};
    back.origin = back({-origin.x, -origin.y});
    return back;
  }
};

/// The augmentation of one image.
struct Distortion {
  /// Takes each point of the image to its place in the result.
  AffineMap affine;
  /// Factors for the values' distances from the image's mean, and then for the values.
  double contrast = 1;
  double brightness = 1;
};

/// The training target of one of a detector's anchors.
struct AnchorTarget {
  static constexpr std::int32_t kBackground = 0;
  /// The anchor adds nothing to the loss.
  static constexpr std::int32_t kIgnored = -1;

  /// kBackground, kIgnored, or the index of its class among the logits.
  std::int32_t label = kBackground;
  /// The box's offsets, for an anchor with a class.
  std::array<float, 4> offsets{};
};

/// SSD's loss. An example has a smooth L1 loss on the offsets of its positive anchors, and a
/// softmax cross-entropy on those anchors and on the worst background anchors (of equally bad ones,
/// the first). The sum is divided by the number of positives, or by 1 if there are none.
struct AnchorLossOp {
  /// A row for each anchor of each example: four offsets, then the logits.
  ConstMatrix predictions;
  /// One for each row.
  std::span<const AnchorTarget> targets;
  /// The anchors of one example.
  std::size_t anchors = 0;
  double negatives_per_positive = 3;
  double box_weight = 1;
};

/// The image operations of a Device, under its rules. `x` is a whole number of images, and a
/// `gradient` is that of the operation's `y`.
class ImageOps {
 public:
  virtual ~ImageOps() = default;

  /// `bias` is empty, or has a value for each channel of `y`. The first call for each shape may
  /// prepare a kernel, and throws Error if it cannot; so may the two gradients.
  virtual void convolve(const ConvolutionOp& step, std::span<const float> x,
                        std::span<const float> kernel, std::span<const float> bias,
                        std::span<float> y) = 0;
  /// `bias_gradient` may be empty.
  virtual void convolve_kernel_gradient(const ConvolutionOp& step, std::span<const float> x,
                                        std::span<const float> gradient,
                                        std::span<float> kernel_gradient,
                                        std::span<float> bias_gradient) = 0;
  virtual void convolve_input_gradient(const ConvolutionOp& step, std::span<const float> kernel,
                                       std::span<const float> gradient,
                                       std::span<float> x_gradient) = 0;

  /// The maximum of values with a NaN among them is NaN.
  virtual void pool(const PoolOp& step, std::span<const float> x, std::span<float> y) = 0;
  /// Only a maximum reads `x` and `y`. Its gradient goes to the first value that equals it.
  virtual void pool_gradient(const PoolOp& step, std::span<const float> x, std::span<const float> y,
                             std::span<const float> gradient, std::span<float> x_gradient) = 0;

  /// The mean and biased variance of each column. With no rows both are 0.
  virtual void moments(ConstMatrix x, std::span<float> mean, std::span<float> variance) = 0;
  virtual void standardize(const StandardizeOp& step, ConstMatrix x, Matrix y) = 0;
  /// For a step whose mean and variance are constants: turns `gradient` into that of x, in place.
  virtual void standardize_gradient(const StandardizeOp& step, Matrix gradient) = 0;
  /// The gradients of gamma and beta.
  virtual void standardize_tensor_gradients(const StandardizeOp& step, ConstMatrix x,
                                            ConstMatrix gradient, std::span<float> gamma_gradient,
                                            std::span<float> beta_gradient) = 0;
  /// For a step that used the `moments` of x itself: turns `gradient` into that of x, in place,
  /// given the gradients of gamma and beta.
  virtual void standardize_batch_gradient(const StandardizeOp& step, ConstMatrix x,
                                          std::span<const float> gamma_gradient,
                                          std::span<const float> beta_gradient,
                                          Matrix gradient) = 0;
  /// factor · (a - b), element by element.
  virtual void scaled_difference(std::span<const float> a, std::span<const float> b, double factor,
                                 std::span<float> result) = 0;

  /// Applies one distortion to each image. Pixels are interpolated bilinearly, and those at the
  /// edges are repeated beyond them.
  virtual void distort(const ImageShape& shape, std::span<const Distortion> distortions,
                       std::span<const float> x, std::span<float> y) = 0;

  /// Gives each example's loss. `gradient` is empty, or gets that of each loss by its predictions.
  virtual void score_anchors(const AnchorLossOp& step, std::span<float> losses,
                             std::span<float> gradient) = 0;
  /// Multiplies each row by its factor.
  virtual void scale_rows(ConstMatrix x, std::span<const float> factors, Matrix y) = 0;
};

}  // namespace holdfast
