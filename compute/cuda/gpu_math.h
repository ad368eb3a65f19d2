#pragma once

#include <cstddef>
#include <memory>

#include "compute/cuda/accelerator.h"
#include "compute/cuda/transfers.h"
#include "core/math/vector_math.h"

namespace holdfast {

/// A VectorMath on a GPU. Its arithmetic goes to `queue`, and gives the host's bytes, except that a
/// NaN from `update` may be another NaN. `allocate`, `download` and `upload` use only the
/// `transfer` queue. Its buffers keep the GPU open, and will do for any Device or VectorMath on it.
/// Releasing a buffer waits for every queue. Throws Error.
std::shared_ptr<VectorMath> make_gpu_math(std::shared_ptr<Accelerator> gpu, GpuQueue queue,
                                          std::size_t chunk_bytes = kPinnedChunkBytes);

}  // namespace holdfast
