#pragma once

#include <cstddef>
#include <memory>

#include "compute/cuda/accelerator.h"
#include "compute/cuda/transfers.h"
#include "compute/device.h"
#include "core/base/log.h"

namespace holdfast {

/// A Device on a GPU. All its calls but `loss` and `await` only queue work, so any of them may
/// throw Error for an earlier one. Any memory allocated on `gpu` will do for its arrays. `log`,
/// which may be empty, is told of slow kernels.
std::unique_ptr<Device> make_gpu_device(std::shared_ptr<Accelerator> gpu, FactorType factors,
                                        Log log = {}, std::size_t chunk_bytes = kPinnedChunkBytes);

}  // namespace holdfast
