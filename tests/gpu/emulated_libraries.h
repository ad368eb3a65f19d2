#pragma once

#include "compute/cuda/accelerator.h"

// What a GPU does with each kind of work, done at once on the host.

namespace holdfast {

void emulate(const GpuKernel& kernel);
/// As the manuals of BLAS and cuDNN define them. They share no code with the project's kernels.
void emulate(const BlasMatmul& it);
void emulate(const DnnProblem& it, const DnnTensors& tensors);

}  // namespace holdfast
