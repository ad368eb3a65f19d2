#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "compute/cuda/accelerator.h"

namespace holdfast {

/// One of the GPUs that CUDA_VISIBLE_DEVICES leaves.
struct Gpu {
  std::uint32_t ordinal = 0;
  /// `name` and `uuid` are as in GpuModel. Processes may number one GPU differently, but agree on
  /// its `uuid`.
  std::string name;
  std::string uuid;

  bool operator==(const Gpu&) const = default;
};

/// "GPU 1 (NVIDIA T4)".
std::string to_string(const Gpu& gpu);

struct GpuCensus {
  /// All of one model, since two models round differently.
  std::vector<Gpu> gpus;
  /// Why there are no GPUs, or no more: "NVIDIA's driver (libcuda.so.1) is not installed".
  std::vector<std::string> reasons;
};

/// This host's best GPUs for factors of this type. It loads the module only where there is a
/// driver, and takes no GPU's memory.
GpuCensus usable_gpus(FactorType factors);

/// Throws Error if the GPU cannot be opened.
std::shared_ptr<Accelerator> open_gpu(std::uint32_t ordinal);

}  // namespace holdfast
