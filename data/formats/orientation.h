#pragma once

#include <string_view>

#include "data/box.h"

namespace holdfast {

/// What makes an image's stored pixels upright, in the order in which it is done.
struct Orientation {
  bool swaps_axes = false;
  bool flips_top_and_bottom = false;
  bool flips_left_and_right = false;

  bool operator==(const Orientation&) const = default;
};

/// What comes before the EXIF data in a JPEG file.
inline constexpr std::string_view kExifHeader{"Exif\0\0", 6};

/// Reads EXIF data, with or without its header. As in viewers, damaged data turns nothing.
Orientation orientation_in(std::string_view exif);

/// Where a box of the stored image is in the upright one.
Box turned(Box box, Orientation orientation);

}  // namespace holdfast
