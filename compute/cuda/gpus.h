#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "compute/cuda/accelerator.h"

namespace holdfast {

struct GpuCensus {
  /// By ordinal.
  std::vector<GpuModel> models;
  /// If there are none: "NVIDIA's driver (libcuda.so.1) is not installed".
  std::string why_none;
};

/// This host's GPUs, if the project can use them all. It loads the module only where there is a
/// driver, and takes no GPU's memory.
GpuCensus usable_gpus();

/// Throws Error.
std::shared_ptr<Accelerator> open_gpu(std::uint32_t ordinal);

}  // namespace holdfast
