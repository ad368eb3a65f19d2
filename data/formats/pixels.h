#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/orientation.h"

namespace holdfast {

inline constexpr std::uint64_t kMaxImagePixels = 1 << 26;

/// A decoded image, row after row.
struct Pixels {
  std::size_t height = 0;
  std::size_t width = 0;
  /// Grey, grey and alpha, RGB or RGBA.
  std::size_t channels = 0;
  /// 1, or 2 for big-endian samples.
  std::size_t sample_bytes = 1;
  std::vector<std::uint8_t> samples;
  /// What its file says. The decoders do not apply it.
  Orientation orientation;

  std::size_t row_bytes() const { return width * channels * sample_bytes; }
};

/// The header gives only the height and the width.
enum class ImagePart : std::uint8_t { header, whole };

// These throw InputError for an image that is damaged, cut short or above kMaxImagePixels.

Pixels decode_jpeg(std::string_view bytes, ImagePart part = ImagePart::whole);
Pixels decode_png(std::string_view bytes, ImagePart part = ImagePart::whole);
Pixels decode_webp(std::string_view bytes, ImagePart part = ImagePart::whole);

/// A PNG file of an image whose samples have one byte. Throws Error if memory runs out.
std::string encode_png(const Pixels& pixels);

/// Throws InputError above kMaxImagePixels. Call it with the header's size, before allocating.
void require_bearable_size(std::uint64_t height, std::uint64_t width);

}  // namespace holdfast
