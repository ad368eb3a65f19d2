#pragma once

#include <cstddef>

#include "compute/cuda/gpu_convolution.h"

// Floats get nothing from tensor cores, so their convolutions wait for arithmetic. Winograd's
// F(4×4, 3×3) needs a quarter of the products, and leaves them to cuBLAS.

namespace holdfast {

/// Whether it applies and pays. That depends on the shapes alone.
bool suits_winograd(const Convolving& step, std::size_t images);

/// For a bench whose factors are floats.
void convolve_by_winograd(Workbench& bench, const Convolving& step, DnnProblem::Result result,
                          const ConvolvedTensors& tensors);

}  // namespace holdfast
