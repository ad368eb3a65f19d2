#pragma once

#include <cstddef>

#include "compute/cuda/gpu_convolution.h"

// Floats get nothing from tensor cores, so their convolutions are bound by arithmetic. Winograd's
// F(4×4, 3×3) needs a quarter of the multiplications, and leaves them to cuBLAS.

namespace holdfast {

/// Whether Winograd's algorithm applies and is faster. That depends on the shapes alone.
bool suits_winograd(const ConvolutionOp& step, std::size_t images);

/// The context's factors must be floats.
void convolve_by_winograd(GpuContext& context, const ConvolutionOp& step, DnnProblem::Result result,
                          const ConvolvedTensors& tensors);

}  // namespace holdfast
