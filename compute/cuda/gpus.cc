#include "compute/cuda/gpus.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/module.h"

namespace holdfast {
namespace {

/// The kernels are compiled for this and up.
constexpr int kLeastCapability = 80;

const GpuDriver& driver() {
  return *module_function<decltype(holdfast_gpu_driver)>("cuda", "holdfast_gpu_driver")();
}

}  // namespace

GpuCensus usable_gpus() {
  if (!has_nvidia_driver()) return {.why_none = "NVIDIA's driver (libcuda.so.1) is not installed"};
  std::vector<GpuModel> models;
  try {
    models = driver().list();
  } catch (const Error& error) {
    return {.why_none = error.what()};
  }
  if (models.empty()) return {.why_none = "CUDA sees no GPU"};
  for (std::size_t ordinal = 0; ordinal < models.size(); ++ordinal) {
    const auto& [name, capability, uuid] = models[ordinal];
    if (capability >= kLeastCapability) continue;
    return {.why_none = fmt::format("GPU {} ({}) has compute capability {}.{}, and 8.0 is needed; "
                                    "CUDA_VISIBLE_DEVICES can hide it",
                                    ordinal, name, capability / 10, capability % 10)};
  }
  return {.models = std::move(models)};
}

std::shared_ptr<Accelerator> open_gpu(std::uint32_t ordinal) { return driver().open(ordinal); }

}  // namespace holdfast
