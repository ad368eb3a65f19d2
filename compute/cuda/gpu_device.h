#pragma once

#include <cstddef>
#include <memory>

#include "compute/cuda/accelerator.h"
#include "compute/device.h"

namespace holdfast {

/// Large enough that starting a copy takes a few percent of its time, and small enough for a cache.
inline constexpr std::size_t kPinnedChunkBytes = std::size_t{2} << 20U;

/// Its calls only give the GPU work, but for `score` and `await`, so any of them may throw Error
/// for an earlier one.
std::unique_ptr<Device> make_gpu_device(std::unique_ptr<Accelerator> gpu, FactorType factors,
                                        std::size_t chunk_bytes = kPinnedChunkBytes);

}  // namespace holdfast
