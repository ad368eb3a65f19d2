#pragma once

#include <span>

#include "compute/image_ops.h"

// The ImageOps operations of the same names, as vector loops.

namespace holdfast {

void pool(const Pooling& step, std::span<const float> x, std::span<float> y);
void pool_gradient(const Pooling& step, std::span<const float> x, std::span<const float> y,
                   std::span<const float> gradient, std::span<float> x_gradient);

}  // namespace holdfast
