#include "compute/cuda/winograd.h"

#include <algorithm>
#include <array>

// Along one axis, y = Aᵀ·((G·kernel) ⊙ (Bᵀ·x)): Lavin and Gray, "Fast Algorithms for Convolutional
// Neural Networks". The kernel's gradient is Gᵀ·((A·gradient) ⊙ (Bᵀ·x)), summed over the tiles.

namespace holdfast {
namespace {

using Result = DnnProblem::Result;
using Scratch = GpuContext::Scratch;

constexpr GpuIndex kTaps = 3;
/// Where the polynomials are evaluated, besides at infinity. These lose less to rounding than whole
/// numbers do, and leave A and B exact.
constexpr std::array<double, kTileSide - 1> kPoints{0, 0.625, -0.625, 1.5, -1.5};

/// Evaluates a polynomial of so many `terms`. If `is_scaled`, each value is divided by its point's
/// distances from the others.
constexpr Tile evaluation(GpuIndex terms, bool is_scaled) {
  Tile matrix{};
  for (std::size_t row = 0; row < kPoints.size(); ++row) {
    double power = 1;
    for (const double other : kPoints) {
      if (is_scaled && other != kPoints[row]) power /= kPoints[row] - other;
    }
    for (GpuIndex term = 0; term < terms; ++term, power *= kPoints[row]) {
      matrix[row][term] = static_cast<float>(power);
    }
  }
  matrix.back()[terms - 1] = 1;
  return matrix;
}

/// Each row is the polynomial whose roots are the other finite points.
constexpr Tile interpolation() {
  Tile matrix{};
  for (std::size_t row = 0; row < kTileSide; ++row) {
    auto& terms = matrix[row];
    terms[0] = 1;
    for (std::size_t root = 0; root < kPoints.size(); ++root) {
      for (std::size_t term = kTileSide; root != row && term-- > 0;) {
        terms[term] =
            static_cast<float>((term > 0 ? terms[term - 1] : 0) - (kPoints[root] * terms[term]));
      }
    }
  }
  return matrix;
}

constexpr Tile transposed(const Tile& matrix) {
  Tile result{};
  for (GpuIndex i = 0; i < kTilePoints; ++i)
    result[i / kTileSide][i % kTileSide] = matrix[i % kTileSide][i / kTileSide];
  return result;
}

constexpr Tile with_taps_reversed(Tile matrix) {
  for (auto& row : matrix) std::reverse(row.begin(), row.begin() + kTaps);
  return matrix;
}

constexpr Tile kA = evaluation(kTileStride, /*is_scaled=*/false);
constexpr Tile kG = evaluation(kTaps, /*is_scaled=*/true);
constexpr Tile kBTransposed = interpolation();

std::size_t tiles_along(std::size_t extent) { return (extent + kTileStride - 1) / kTileStride; }
std::size_t tiles_in(const ImageShape& image) {
  return tiles_along(image.height) * tiles_along(image.width);
}

/// The tiling of `image` whose tiles cover `result`.
Tiling tiling_of(const ImageShape& image, const ImageShape& result, GpuIndex side,
                 std::size_t top = 0, std::size_t left = 0) {
  return {.images = PixelGrid::of(image),
          .tiles = PixelGrid::of(
              {tiles_along(result.height), tiles_along(result.width), image.channels}),
          .side = side,
          .top = gpu_index(top),
          .left = gpu_index(left)};
}

GpuIndex count_of(const Tiling& tiling, std::size_t values) {
  const auto& [height, width, channels] = tiling.images;
  return gpu_index(values / height / width * tiling.tiles.height * tiling.tiles.width);
}

class TiledConvolution {
 public:
  TiledConvolution(GpuContext& context, const ConvolutionOp& step, const ConvolvedTensors& tensors)
      : context_(context),
        scratch_(context),
        tensors_(tensors),
        geometry_(step.geometry),
        x_(step.geometry.input),
        y_(step.output()),
        images_(tensors.x.size() / x_.size()),
        kernel_{kTaps, kTaps, x_.channels * y_.channels} {}

  void make_y() {
    const std::size_t tiles = images_ * tiles_in(y_);
    const float* x = points_of_x();
    const float* kernel = kept_points(tensors_.kernel, tiling_of(kernel_, kernel_, kTaps), kG);
    from_points(
        matmul(x, kernel, Transpose::neither, {tiles, x_.channels, y_.channels, kTilePoints}),
        tiling_of(y_, y_, kTileStride), transposed(kA));
  }

  // The gradient of x is a convolution of y's gradient by the flipped kernel.
  void make_x() {
    const std::size_t tiles = images_ * tiles_in(x_);
    const Tiling tiling = tiling_of(y_, x_, kTileSide, kTaps - 1 - geometry_.down.before,
                                    kTaps - 1 - geometry_.across.before);
    const float* y = passing_points(tensors_.y, tiling, kBTransposed);
    const float* kernel = kept_points(tensors_.kernel, tiling_of(kernel_, kernel_, kTaps),
                                      with_taps_reversed(kG), /*is_turned=*/true);
    from_points(matmul(y, kernel, Transpose::right, {tiles, y_.channels, x_.channels, kTilePoints}),
                tiling_of(x_, x_, kTileStride), transposed(kA));
  }

  void make_kernel() {
    // Small matmuls with a long inner dimension would leave most of a GPU idle, so the tiles are
    // split.
    constexpr std::size_t kSumsToFillAGpu = std::size_t{1} << 15U;
    constexpr std::size_t kLeastTilesEach = 32;
    std::size_t tiles = images_ * tiles_in(y_);
    std::size_t parts = 1;
    for (; parts * kernel_.channels < kSumsToFillAGpu && tiles % 2 == 0 &&
           tiles >= 2 * kLeastTilesEach;
         tiles /= 2)
      parts *= 2;
    const float* x = points_of_x();
    const float* y = passing_points(tensors_.y, tiling_of(y_, y_, kTileStride), kA);
    from_points(
        matmul(x, y, Transpose::left, {x_.channels, tiles, y_.channels, kTilePoints * parts}),
        tiling_of(kernel_, kernel_, kTaps), transposed(kG), parts);
  }

 private:
  const float* points_of_x() {
    return kept_points(tensors_.x,
                       tiling_of(x_, y_, kTileSide, geometry_.down.before, geometry_.across.before),
                       kBTransposed);
  }

  void to_points(std::span<const float> values, const Tiling& tiling, const Tile& transform,
                 float* points) {
    const GpuIndex count = count_of(tiling, values.size());
    context_.launch(count, ToPointsKernel{tiling, transform, count, context_.at(values), points});
  }

  const float* passing_points(std::span<const float> values, const Tiling& tiling,
                              const Tile& transform) {
    auto* points = scratch_.take<float>(std::size_t{kTilePoints} * count_of(tiling, values.size()));
    to_points(values, tiling, transform, points);
    return points;
  }

  const float* kept_points(std::span<const float> values, const Tiling& tiling,
                           const Tile& transform, bool is_turned = false) {
    const TensorForm form{
        is_turned ? TensorForm::Kind::turned_tiles : TensorForm::Kind::tiles,
        {tiling.images.height, tiling.images.width, tiling.images.channels, tiling.tiles.height,
         tiling.tiles.width, tiling.side, tiling.top, tiling.left}};
    const auto convert = [&](GpuNumbers room) {
      to_points(values, tiling, transform, static_cast<float*>(room.data));
    };
    const std::size_t count = std::size_t{kTilePoints} * count_of(tiling, values.size());
    return static_cast<const float*>(
        context_.converted(values, form, count, scratch_, convert).data);
  }

  const float* matmul(const float* left, const float* right, Transpose transpose,
                      const GpuContext::MatmulExtents& of) {
    auto* products = scratch_.take<float>(of.count * of.rows * of.columns);
    context_.matmul(left, right, transpose, of, products);
    return products;
  }

  void from_points(const float* points, const Tiling& tiling, const Tile& transform,
                   std::size_t parts = 1) {
    const GpuIndex count = count_of(tiling, tensors_.result.size());
    context_.launch(count,
                    FromPointsKernel{tiling, transform, count, gpu_index(parts), points,
                                     context_.at(tensors_.bias), context_.at(tensors_.result)});
  }

  GpuContext& context_;
  Scratch scratch_;
  const ConvolvedTensors& tensors_;
  WindowGeometry geometry_;
  ImageShape x_;
  ImageShape y_;
  std::size_t images_;
  /// The kernel, seen as an image with a channel for each pair of a channel and a filter.
  ImageShape kernel_;
};

}  // namespace

bool suits_winograd(const ConvolutionOp& step, std::size_t images) {
  // With fewer channels, the transforms would cost more than they save.
  constexpr std::size_t kLeastChannels = 32;
  constexpr std::size_t kLeastTiles = 64;
  constexpr std::size_t kLeastPixelsInTile = 8;
  constexpr std::size_t kMostPoints = std::size_t{1} << 28U;
  const auto is_plain = [](const AxisGeometry& it) {
    return it.taps == kTaps && it.stride == 1 && it.dilation == 1 && it.before < kTaps;
  };
  const ImageShape& x = step.geometry.input;
  const ImageShape y = step.output();
  const auto [least, most] = std::minmax(x.channels, y.channels);
  const std::size_t rows = std::max({images * tiles_in(x), images * tiles_in(y), least});
  return !step.is_depthwise && is_plain(step.geometry.down) && is_plain(step.geometry.across) &&
         least >= kLeastChannels && images * tiles_in(y) >= kLeastTiles &&
         y.height * y.width >= kLeastPixelsInTile * tiles_in(y) &&
         kTilePoints * rows * most <= kMostPoints;
}

void convolve_by_winograd(GpuContext& context, const ConvolutionOp& step, Result result,
                          const ConvolvedTensors& tensors) {
  TiledConvolution convolution(context, step, tensors);
  if (result == Result::y) convolution.make_y();
  if (result == Result::x) convolution.make_x();
  if (result == Result::w) convolution.make_kernel();
}

}  // namespace holdfast
