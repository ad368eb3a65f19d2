#pragma once

#include <cstddef>
#include <memory>

#include "compute/cuda/accelerator.h"
#include "compute/cuda/transfers.h"
#include "core/math/vector_math.h"

namespace holdfast {

/// Its arithmetic goes to `queue`, and gives the host's bytes, except that a NaN which `update`
/// makes may be another NaN. `allocate`, `download` and `upload` use the `transfer` queue alone.
/// Its buffers keep the GPU open, and will do for any Device or VectorMath on it. Releasing one
/// waits for every queue. Throws Error.
std::shared_ptr<VectorMath> make_gpu_math(std::shared_ptr<Accelerator> gpu, GpuQueue queue,
                                          std::size_t chunk_bytes = kPinnedChunkBytes);

}  // namespace holdfast
