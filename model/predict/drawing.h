#pragma once

#include <span>
#include <string>
#include <string_view>

#include "model/detection/detector.h"

namespace holdfast {

/// A PNG file of `image`, at its own size but otherwise as `feature` shows it, with a frame and a
/// caption for each detection. `names` are the classes'; without any they are numbered from 1.
/// Captions are in capitals, with a ? for what is not ASCII. Throws InputError if the image is
/// damaged.
std::string draw_detections(std::string_view image, const ImageFeature& feature,
                            std::span<const Detection> detections,
                            std::span<const std::string> names);

}  // namespace holdfast
