#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/job/job.h"
#include "data/box.h"
#include "data/formats/orientation.h"

namespace holdfast {

/// Whether `bytes` begin like an image's file, even if its format cannot be decoded.
bool is_image(std::string_view bytes);

/// How an image has become a feature's picture.
struct ImagePlacement {
  /// The turn that it was given first.
  Orientation orientation;
  /// Where the whole upright image lies, in shares of the picture.
  Box frame;
};

/// Decodes a JPEG, PNG or WebP file into `values`, which hold the feature's height, width and
/// channels. They run from 0 to 255 before `divide_by`, which is applied here.
///
/// Throws InputError if the image is damaged, too large, in another format, or of another size when
/// the feature has no `resize`. The message names no file: "the JPEG image is cut short".
ImagePlacement decode_image(std::string_view bytes, const ImageFeature& feature,
                            std::span<float> values);

/// `feature` with the size and channels that take this image as it is. Throws as `decode_image`
/// does.
ImageFeature measure_image(std::string_view bytes, ImageFeature feature = {});

/// Height times width, from the image's header alone; 0 if the header would be refused.
std::uint64_t count_pixels(std::string_view bytes);

}  // namespace holdfast
