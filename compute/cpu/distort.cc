#include "compute/cpu/kernels.h"

#include <algorithm>
#include <numeric>

#include "core/base/error.h"

namespace holdfast {
namespace {

/// The two pixels of an axis whose centres lie around a point.
struct Neighbours {
  Neighbours(double point, std::size_t extent) {
    const auto last = static_cast<std::ptrdiff_t>(extent) - 1;
    const double place = std::min(std::max(point - 0.5, 0.0), static_cast<double>(last));
    first = static_cast<std::ptrdiff_t>(place);
    second = std::min(first + 1, last);
    share = static_cast<float>(place - static_cast<double>(first));
  }

  float blend(float at_first, float at_second) const {
    return at_first + (share * (at_second - at_first));
  }

  std::ptrdiff_t first;
  std::ptrdiff_t second;
  /// The weight of the second pixel.
  float share;
};

void distort_image(const ImageShape& shape, const Distortion& distortion, std::span<const float> x,
                   float* y) {
  const double mean = distortion.contrast == 1 ? 0
                                               : std::accumulate(x.begin(), x.end(), 0.0) /
                                                     static_cast<double>(x.size());
  const auto gain = static_cast<float>(distortion.brightness * distortion.contrast);
  const auto lift = static_cast<float>(distortion.brightness * (1 - distortion.contrast) * mean);
  const AffineMap back = distortion.affine.inverse();
  const auto channels = static_cast<std::ptrdiff_t>(shape.channels);
  const auto row_size = static_cast<std::ptrdiff_t>(shape.width) * channels;
  for (std::size_t row = 0; row < shape.height; ++row) {
    for (std::size_t column = 0; column < shape.width; ++column) {
      const ImagePoint source =
          back({static_cast<double>(column) + 0.5, static_cast<double>(row) + 0.5});
      const Neighbours down(source.y, shape.height);
      const Neighbours across(source.x, shape.width);
      for (std::ptrdiff_t channel = 0; channel < channels; ++channel) {
        const auto in_row = [&](std::ptrdiff_t number) {
          const float* values = x.data() + (number * row_size) + channel;
          return across.blend(values[across.first * channels], values[across.second * channels]);
        };
        *y++ = (gain * down.blend(in_row(down.first), in_row(down.second))) + lift;
      }
    }
  }
}

}  // namespace

void distort(const ImageShape& shape, std::span<const Distortion> distortions,
             std::span<const float> x, std::span<float> y) {
  const ConstMatrix images(x, shape.size());
  const Matrix results(y, shape.size());
  expect(same_shape(images, results) && images.rows() == distortions.size(),
         "each image has its distortion and its result");
  for (std::size_t image = 0; image < images.rows(); ++image) {
    distort_image(shape, distortions[image], images.row(image), results.row(image).data());
  }
}

}  // namespace holdfast
