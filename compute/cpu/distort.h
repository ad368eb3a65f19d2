#pragma once

#include <span>

#include "compute/image_ops.h"

namespace holdfast {

/// As ImageOps::distort.
void distort(const ImageShape& shape, std::span<const Distortion> distortions,
             std::span<const float> x, std::span<float> y);

}  // namespace holdfast
