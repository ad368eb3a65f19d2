#pragma once

#include <string_view>

#include "data/formats/pixels.h"

namespace holdfast {

struct ImageFormat {
  std::string_view name;
  /// Null for a format that is known only so that it can be refused by name.
  Pixels (*decode)(std::string_view bytes, ImagePart part) = nullptr;
};

inline constexpr std::size_t kImageSignatureBytes = 18;

/// The format that a file's first kImageSignatureBytes show; null if it is no image.
const ImageFormat* image_format_of(std::string_view bytes);

}  // namespace holdfast
