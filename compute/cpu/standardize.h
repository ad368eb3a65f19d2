#pragma once

#include <span>

#include "compute/image_ops.h"

// The ImageOps operations of the same names, as vector loops.

namespace holdfast {

void moments(ConstMatrix x, std::span<float> mean, std::span<float> variance);
void standardize(const Standardizing& step, ConstMatrix x, Matrix y);
void standardize_gradient(const Standardizing& step, Matrix gradient);
void standardize_tensor_gradients(const Standardizing& step, ConstMatrix x, ConstMatrix gradient,
                                  std::span<float> gamma_gradient, std::span<float> beta_gradient);
void standardize_batch_gradient(const Standardizing& step, ConstMatrix x,
                                std::span<const float> gamma_gradient,
                                std::span<const float> beta_gradient, Matrix gradient);

}  // namespace holdfast
