#include "compute/cpu/kernels.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/base/error.h"
#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/pooling.cc"
#include <hwy/foreach_target.h>

#include "core/math/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

/// The pixels of an axis that a window covers.
struct Cover {
  std::size_t first;
  std::size_t count;
};

HWY_INLINE Cover cover_of(const AxisGeometry& along, std::size_t stop, std::size_t extent) {
  const std::size_t start = stop * along.stride;
  const std::size_t first = std::max(start, along.before) - along.before;
  return {first, std::min(start + along.taps - along.before, extent) - first};
}

/// The part of a window that lies within its image. Places count floats.
struct Patch {
  std::size_t corner;
  std::size_t rows;
  std::size_t columns;
  std::size_t row_size;
  std::size_t channels;

  /// Calls `body` with the place of each pixel, row by row.
  template <class Body>
  HWY_INLINE void for_each_pixel(const Body& body) const {
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t column = 0; column < columns; ++column) {
        body(corner + (row * row_size) + (column * channels));
      }
    }
  }
};

/// Calls `body` with each patch of one image, and the place of its result.
template <class Body>
HWY_INLINE void for_each_patch(const PoolOp& step, const Body& body) {
  const WindowGeometry geometry = step.geometry;
  const ImageShape output = step.output();
  const std::size_t row_size = geometry.input.width * output.channels;
  std::size_t result = 0;
  for (std::size_t row = 0; row < output.height; ++row) {
    const Cover down = cover_of(geometry.down, row, geometry.input.height);
    for (std::size_t column = 0; column < output.width; ++column, result += output.channels) {
      const Cover across = cover_of(geometry.across, column, geometry.input.width);
      body(Patch{.corner = (down.first * row_size) + (across.first * output.channels),
                 .rows = down.count,
                 .columns = across.count,
                 .row_size = row_size,
                 .channels = output.channels},
           result);
    }
  }
}

/// What the sum of a patch is multiplied by.
HWY_INLINE float share_of(const PoolOp& step, const Patch& patch) {
  if (step.reduction == Reduction::sum) return 1;
  return 1 / static_cast<float>(step.reduction == Reduction::mean
                                    ? patch.rows * patch.columns
                                    : step.geometry.down.taps * step.geometry.across.taps);
}

template <class Lanes>
HWY_INLINE Lanes greater_or_nan(Lanes most, Lanes value) {
  return hn::IfThenElse(hn::Or(hn::Gt(value, most), hn::IsNaN(value)), value, most);
}

void max_loop(const PoolOp& step, const float* x, float* y) {
  for_each_patch(step, [&](const Patch& patch, std::size_t result) HWY_ATTR {
    for_each_piece(patch.channels, [&](auto tag, std::size_t channel) HWY_ATTR {
      auto most = hn::Set(tag, -std::numeric_limits<float>::infinity());
      patch.for_each_pixel([&](std::size_t pixel) HWY_ATTR {
        most = greater_or_nan(most, hn::LoadU(tag, x + pixel + channel));
      });
      hn::StoreU(most, tag, y + result + channel);
    });
  });
}

void sum_loop(const PoolOp& step, const float* x, float* y) {
  for_each_patch(step, [&](const Patch& patch, std::size_t result) HWY_ATTR {
    const float share = share_of(step, patch);
    for_each_piece(patch.channels, [&](auto tag, std::size_t channel) HWY_ATTR {
      auto sum = hn::Zero(tag);
      patch.for_each_pixel([&](std::size_t pixel) HWY_ATTR {
        sum = hn::Add(sum, hn::LoadU(tag, x + pixel + channel));
      });
      hn::StoreU(hn::Mul(sum, hn::Set(tag, share)), tag, y + result + channel);
    });
  });
}

// Finding each maximum again saves keeping its place, which evaluation would pay for too.
void max_gradient_loop(const PoolOp& step, const float* x, const float* y, const float* gradient,
                       float* x_gradient) {
  for_each_patch(step, [&](const Patch& patch, std::size_t result) HWY_ATTR {
    for_each_piece(patch.channels, [&](auto tag, std::size_t channel) HWY_ATTR {
      const auto most = hn::LoadU(tag, y + result + channel);
      auto unclaimed = hn::LoadU(tag, gradient + result + channel);
      patch.for_each_pixel([&](std::size_t pixel) HWY_ATTR {
        const auto claims = hn::Eq(hn::LoadU(tag, x + pixel + channel), most);
        float* sum = x_gradient + pixel + channel;
        hn::StoreU(hn::Add(hn::LoadU(tag, sum), hn::IfThenElseZero(claims, unclaimed)), tag, sum);
        unclaimed = hn::IfThenZeroElse(claims, unclaimed);
      });
    });
  });
}

/// Calls `body(tag, pixels, result)` with the places of each two by two pixels of `images` images,
/// row by row, and the place of their result.
template <class Body>
HWY_INLINE void for_each_square(ImageShape input, std::size_t images, Body body) {
  const std::size_t right = input.channels;
  const std::size_t down = input.width * input.channels;
  std::size_t result = 0;
  for (std::size_t row = 0; row < images * input.size(); row += 2 * down) {
    for (std::size_t corner = row; corner < row + down; corner += 2 * right, result += right) {
      for_each_piece(right, [=](auto tag, std::size_t channel) HWY_ATTR {
        const std::size_t at = corner + channel;
        body(tag, std::array{at, at + right, at + down, at + down + right}, result + channel);
      });
    }
  }
}

void halving_max_loop(ImageShape input, std::size_t images, const float* x, float* y) {
  for_each_square(input, images, [=](auto tag, auto pixels, std::size_t result) HWY_ATTR {
    for (const std::size_t pixel : pixels) fetch_ahead_of(x + pixel);
    const auto most_of = [=](std::size_t first, std::size_t second) HWY_ATTR {
      return greater_or_nan(hn::LoadU(tag, x + first), hn::LoadU(tag, x + second));
    };
    hn::StoreU(greater_or_nan(most_of(pixels[0], pixels[1]), most_of(pixels[2], pixels[3])), tag,
               y + result);
  });
}

void halving_max_gradient_loop(ImageShape input, std::size_t images, const float* x, const float* y,
                               const float* gradient, float* x_gradient) {
  for_each_square(input, images, [=](auto tag, auto pixels, std::size_t result) HWY_ATTR {
    const auto most = hn::LoadU(tag, y + result);
    auto unclaimed = hn::LoadU(tag, gradient + result);
#pragma GCC unroll 4
    for (const std::size_t pixel : pixels) {
      fetch_ahead_of(x + pixel);
      fetch_ahead_of(x_gradient + pixel);
      const auto claims = hn::Eq(hn::LoadU(tag, x + pixel), most);
      hn::StoreU(hn::IfThenElseZero(claims, unclaimed), tag, x_gradient + pixel);
      unclaimed = hn::IfThenZeroElse(claims, unclaimed);
    }
  });
}

void sum_gradient_loop(const PoolOp& step, const float* gradient, float* x_gradient) {
  for_each_patch(step, [&](const Patch& patch, std::size_t result) HWY_ATTR {
    const float share = share_of(step, patch);
    for_each_piece(patch.channels, [&](auto tag, std::size_t channel) HWY_ATTR {
      const auto each = hn::Mul(hn::LoadU(tag, gradient + result + channel), hn::Set(tag, share));
      patch.for_each_pixel([&](std::size_t pixel) HWY_ATTR {
        float* sum = x_gradient + pixel + channel;
        hn::StoreU(hn::Add(hn::LoadU(tag, sum), each), tag, sum);
      });
    });
  });
}

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {
namespace {

void expect_fit(const PoolOp& step, ConstMatrix x, ConstMatrix y) {
  for (const AxisGeometry& along : {step.geometry.down, step.geometry.across}) {
    expect(along.dilation == 1 && std::max(along.before, along.after) < along.taps,
           "every window holds some of the image");
  }
  expect(x.rows() == y.rows(), "each image has its result");
}

/// The usual pooling. Each pixel is in one window, so gradients need no clearing and no adding.
bool is_halving_max(const PoolOp& step) {
  constexpr AxisGeometry kByTwos{.taps = 2, .stride = 2};
  const auto& [input, down, across] = step.geometry;
  return step.reduction == Reduction::max && down == kByTwos && across == kByTwos &&
         input.height % 2 == 0 && input.width % 2 == 0;
}

}  // namespace

HWY_EXPORT(max_loop);
HWY_EXPORT(sum_loop);
HWY_EXPORT(max_gradient_loop);
HWY_EXPORT(sum_gradient_loop);
HWY_EXPORT(halving_max_loop);
HWY_EXPORT(halving_max_gradient_loop);

void pool(const PoolOp& step, std::span<const float> x, std::span<float> y) {
  const ConstMatrix images(x, step.geometry.input.size());
  const Matrix results(y, step.output().size());
  expect_fit(step, images, results);
  const FlushDenormals flush;
  if (is_halving_max(step)) {
    return HWY_DYNAMIC_DISPATCH(halving_max_loop)(step.geometry.input, images.rows(), x.data(),
                                                  y.data());
  }
  for (std::size_t image = 0; image < images.rows(); ++image) {
    if (step.reduction == Reduction::max) {
      HWY_DYNAMIC_DISPATCH(max_loop)(step, images.row(image).data(), results.row(image).data());
    } else {
      HWY_DYNAMIC_DISPATCH(sum_loop)(step, images.row(image).data(), results.row(image).data());
    }
  }
}

void pool_gradient(const PoolOp& step, std::span<const float> x, std::span<const float> y,
                   std::span<const float> gradient, std::span<float> x_gradient) {
  const Matrix images(x_gradient, step.geometry.input.size());
  const ConstMatrix results(gradient, step.output().size());
  expect_fit(step, images, results);
  const bool is_max = step.reduction == Reduction::max;
  expect(!is_max || (x.size() == x_gradient.size() && y.size() == gradient.size()),
         "a gradient has the shape of its subject");
  const FlushDenormals flush;
  if (is_halving_max(step)) {
    return HWY_DYNAMIC_DISPATCH(halving_max_gradient_loop)(
        step.geometry.input, images.rows(), x.data(), y.data(), gradient.data(), x_gradient.data());
  }
  for (std::size_t image = 0; image < images.rows(); ++image) {
    const std::size_t in = image * images.columns();
    const std::size_t out = image * results.columns();
    std::ranges::fill(images.row(image), 0.0F);
    if (is_max) {
      HWY_DYNAMIC_DISPATCH(max_gradient_loop)(step, &x[in], &y[out], &gradient[out],
                                              &x_gradient[in]);
    } else {
      HWY_DYNAMIC_DISPATCH(sum_gradient_loop)(step, &gradient[out], &x_gradient[in]);
    }
  }
}

}  // namespace holdfast
#endif
