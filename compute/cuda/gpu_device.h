#pragma once

#include <cstddef>
#include <memory>

#include "compute/cuda/accelerator.h"
#include "compute/cuda/transfers.h"
#include "compute/device.h"
#include "core/base/log.h"

namespace holdfast {

/// Its calls only give the GPU work, but for `loss` and `await`, so any of them may throw Error
/// for an earlier one. Whatever is allocated on `gpu` will do for its arrays. `log`, which may be
/// empty, is told of slow kernels.
std::unique_ptr<Device> make_gpu_device(std::shared_ptr<Accelerator> gpu, FactorType factors,
                                        Log log = {}, std::size_t chunk_bytes = kPinnedChunkBytes);

}  // namespace holdfast
