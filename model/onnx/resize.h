#pragma once

#include "core/job/job.h"
#include "model/onnx/builder.h"

namespace holdfast {

/// Where the caller's images lie in the resized ones, in shares of those. Each is [down, across].
/// Both are left out if they fill them exactly.
struct ImageFrame {
  Symbol origin;
  Symbol extent;
};

struct ResizedImages {
  Symbol pixels;
  ImageFrame frame;
};

/// Does to `images` of [batch, any height, any width, channels] what data/features/image.cc does.
ResizedImages resize_images(const Symbol& images, const ImageFeature& feature);

}  // namespace holdfast
