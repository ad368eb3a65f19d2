#include "data/features/image.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/features/appearance.h"
#include "data/formats/image_signatures.h"

namespace holdfast {
namespace {

Pixels decode(std::string_view bytes, ImagePart part) {
  const ImageFormat* format = image_format_of(bytes);
  if (format == nullptr) throw InputError("the image is not JPEG, PNG or WebP");
  if (format->decode == nullptr) {
    throw InputError(fmt::format(
        "the image is {}, which cannot be read: convert it to JPEG, PNG or WebP", format->name));
  }
  return format->decode(bytes, part);
}

Pixels decode_as_shown(std::string_view bytes, const ImageFeature& feature) {
  Pixels pixels = decode(bytes, ImagePart::whole);
  if (!feature.exif_orientation) pixels.orientation = {};
  turn_upright(pixels);
  lay_on(feature.background, pixels);
  return pixels;
}

/// One row as floats from 0 to 255, with 1 or 3 channels.
void read_row(const Pixels& pixels, std::size_t y, std::size_t channels, float* row) {
  const std::uint8_t* const samples = &pixels.samples[y * pixels.row_bytes()];
  if (pixels.sample_bytes == 1 && pixels.channels == channels) {
#pragma omp simd
    for (std::size_t i = 0; i < pixels.row_bytes(); ++i) row[i] = samples[i];
    return;
  }
  const auto sample = [&](std::size_t x, std::size_t channel) -> float {
    const std::size_t i = (x * pixels.channels) + channel;
    if (pixels.sample_bytes == 1) return samples[i];
    return static_cast<float>((samples[2 * i] << 8U) | samples[(2 * i) + 1]) / 257;
  };
  const bool has_colour = pixels.channels >= 3;
  for (std::size_t x = 0; x < pixels.width; ++x) {
    if (has_colour && channels == 1) {
      row[x] = ((299 * sample(x, 0)) + (587 * sample(x, 1)) + (114 * sample(x, 2))) / 1000;
      continue;
    }
    for (std::size_t c = 0; c < channels; ++c) {
      row[(x * channels) + c] = sample(x, has_colour ? c : 0);
    }
  }
}

struct Range {
  std::size_t begin = 0;
  std::size_t count = 0;
};

/// Along one axis: the part of the image that is used, and the part of the result that it fills.
struct Mapping {
  Range from;
  Range to;

  struct Tap {
    std::size_t before;
    std::size_t after;
    float share_of_after;
  };

  /// Bilinear, between pixels' centres, as tf.image.resize does it.
  Tap tap(std::size_t i) const {
    const float scale = static_cast<float>(from.count) / static_cast<float>(to.count);
    const float place = std::max(0.0F, ((static_cast<float>(i) + 0.5F) * scale) - 0.5F);
    const std::size_t before = std::min(static_cast<std::size_t>(place), from.count - 1);
    return {from.begin + before, from.begin + std::min(before + 1, from.count - 1),
            place - static_cast<float>(before)};
  }

  /// Where the near edge of the image's pixel `i` lands, as a share of a result of `extent` pixels.
  float edge(std::size_t i, std::size_t extent) const {
    const double used = static_cast<double>(i) - static_cast<double>(from.begin);
    const double filled = used * static_cast<double>(to.count) / static_cast<double>(from.count);
    return static_cast<float>((static_cast<double>(to.begin) + filled) /
                              static_cast<double>(extent));
  }
};

/// `size` and `wanted` are along this axis, the others across it.
Mapping map_axis(Resize resize, std::size_t size, std::size_t wanted, std::size_t other_size,
                 std::size_t other_wanted) {
  const auto middle = [](std::size_t part, std::size_t whole) {
    const std::size_t count = std::clamp<std::size_t>(part, 1, whole);
    return Range{(whole - count) / 2, count};
  };
  Mapping mapping{.from = {0, size}, .to = {0, wanted}};
  if (resize == Resize::crop) mapping.from = middle(other_size * wanted / other_wanted, size);
  if (resize == Resize::pad && other_wanted * size < wanted * other_size) {
    mapping.to = middle(other_wanted * size / other_size, wanted);
    // TensorFlow finds the margin before it rounds the size down.
    mapping.to.begin = ((wanted * other_size) - (other_wanted * size)) / (2 * other_size);
  }
  return mapping;
}

Box resize(const Pixels& pixels, const ImageFeature& feature, std::span<float> values) {
  const Mapping down =
      map_axis(feature.resize, pixels.height, feature.height, pixels.width, feature.width);
  const Mapping across =
      map_axis(feature.resize, pixels.width, feature.width, pixels.height, feature.height);
  const std::size_t channels = feature.channels;
  std::vector<Mapping::Tap> taps(across.to.count);
  for (std::size_t x = 0; x < taps.size(); ++x) taps[x] = across.tap(x);
  std::vector<float> upper(pixels.width * channels);
  std::vector<float> lower(upper.size());
  const auto blend = [](float a, float b, float share) { return a + ((b - a) * share); };

  std::ranges::fill(values, 0.0F);
  for (std::size_t y = 0; y < down.to.count; ++y) {
    const Mapping::Tap rows = down.tap(y);
    read_row(pixels, rows.before, channels, upper.data());
    read_row(pixels, rows.after, channels, lower.data());
    float* out = &values[(((down.to.begin + y) * feature.width) + across.to.begin) * channels];
    for (const Mapping::Tap& tap : taps) {
      for (std::size_t c = 0; c < channels; ++c) {
        const std::size_t left = (tap.before * channels) + c;
        const std::size_t right = (tap.after * channels) + c;
        *out++ = blend(blend(upper[left], upper[right], tap.share_of_after),
                       blend(lower[left], lower[right], tap.share_of_after), rows.share_of_after);
      }
    }
  }
  return {.top = down.edge(0, feature.height),
          .left = across.edge(0, feature.width),
          .bottom = down.edge(pixels.height, feature.height),
          .right = across.edge(pixels.width, feature.width)};
}

}  // namespace

void require_bearable_size(std::uint64_t height, std::uint64_t width) {
  if (height * width <= kMaxImagePixels) return;
  throw InputError(fmt::format("the image is {} high and {} wide, and the limit is {} pixels",
                               height, width, with_commas(kMaxImagePixels)));
}

bool is_image(std::string_view bytes) { return image_format_of(bytes) != nullptr; }

ImagePlacement decode_image(std::string_view bytes, const ImageFeature& feature,
                            std::span<float> values) {
  const std::size_t row_values = std::size_t{feature.width} * feature.channels;
  expect(feature.channels == 1 || feature.channels == 3, "an image is grey or RGB");
  expect(!values.empty() && values.size() == feature.height * row_values, "the image has room");
  const Pixels pixels = decode_as_shown(bytes, feature);
  Box frame;
  if (pixels.height == feature.height && pixels.width == feature.width) {
    for (std::size_t y = 0; y < pixels.height; ++y) {
      read_row(pixels, y, feature.channels, &values[y * row_values]);
    }
  } else if (feature.resize == Resize::none) {
    throw InputError(fmt::format(
        "the image is {} high and {} wide, not {} and {}. Set the feature's resize to \"stretch\", "
        "\"crop\" or \"pad\"",
        pixels.height, pixels.width, feature.height, feature.width));
  } else {
    frame = resize(pixels, feature, values);
  }
  const auto divisor = static_cast<float>(feature.divide_by);
#pragma omp simd
  for (std::size_t i = 0; i < values.size(); ++i) values[i] /= divisor;  // NOLINT(*-loop-convert)
  return {.orientation = pixels.orientation, .frame = frame};
}

ImageFeature measure_image(std::string_view bytes, ImageFeature feature) {
  const Pixels pixels = decode_as_shown(bytes, feature);
  feature.height = static_cast<std::uint32_t>(pixels.height);
  feature.width = static_cast<std::uint32_t>(pixels.width);
  feature.channels = pixels.channels >= 3 ? 3 : 1;
  return feature;
}

std::uint64_t count_pixels(std::string_view bytes) {
  try {
    const Pixels header = decode(bytes, ImagePart::header);
    return header.height * header.width;
  } catch (const InputError&) {
    return 0;
  }
}

}  // namespace holdfast
