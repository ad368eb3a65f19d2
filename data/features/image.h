#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/job/job.h"
#include "data/box.h"

namespace holdfast {

/// Whether `bytes` begin like a JPEG or PNG file.
bool is_image(std::string_view bytes);

/// Decodes a JPEG or PNG file into `values`, which hold the feature's height, width and channels.
/// They run from 0 to 255 before `divide_by`, which is applied here. Alpha is dropped.
/// Returns where the whole image lies, in shares of the picture in `values`.
///
/// Throws InputError if the image is damaged, too large, or of another size when the feature has no
/// `resize`. The message names no file: "the JPEG image is cut short".
Box decode_image(std::string_view bytes, const ImageFeature& feature, std::span<float> values);

/// The feature that takes this image as it is. Throws as `decode_image` does.
ImageFeature measure_image(std::string_view bytes);

/// Height times width, from the image's header alone; 0 if the header would be refused.
std::uint64_t count_pixels(std::string_view bytes);

}  // namespace holdfast
