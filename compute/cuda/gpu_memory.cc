#include "compute/cuda/gpu_memory.h"

#include <fmt/core.h>

namespace holdfast {

GpuIndex gpu_index(std::size_t count) {
  if (count > kMostGpuValues) {
    throw Error(fmt::format("a GPU takes tensors of up to {} values, and this model has one of {}",
                            kMostGpuValues, count));
  }
  return static_cast<GpuIndex>(count);
}

}  // namespace holdfast
