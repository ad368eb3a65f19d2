#pragma once

#include <cuda_runtime_api.h>

#include "compute/cuda/accelerator.h"

namespace holdfast {

/// Returns why the kernel could not be started, if it could not.
cudaError_t launch_kernel(const GpuKernel& kernel, cudaStream_t stream);

}  // namespace holdfast
