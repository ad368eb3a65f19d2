#include "compute/cuda/gpus.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/module.h"

namespace holdfast {
namespace {

/// The kernels are compiled for 7.5 and up, and tensor cores have had bf16 since 8.0.
int least_capability(FactorType factors) { return factors == FactorType::bf16 ? 80 : 75; }

const GpuDriver& driver() {
  return *module_function<decltype(holdfast_gpu_driver)>("cuda", "holdfast_gpu_driver")();
}

}  // namespace

std::string to_string(const Gpu& gpu) { return fmt::format("GPU {} ({})", gpu.ordinal, gpu.name); }

GpuCensus usable_gpus(FactorType factors) {
  if (!has_nvidia_driver()) return {.reasons = {"NVIDIA's driver (libcuda.so.1) is not installed"}};
  std::vector<GpuModel> models;
  try {
    models = driver().list();
  } catch (const Error& error) {
    return {.reasons = {error.what()}};
  }
  if (models.empty()) return {.reasons = {"CUDA sees no GPU"}};

  const GpuModel& best = *std::ranges::max_element(models, {}, &GpuModel::capability);
  const int least = least_capability(factors);
  GpuCensus census;
  for (std::uint32_t ordinal = 0; ordinal < models.size(); ++ordinal) {
    const GpuModel& model = models[ordinal];
    const Gpu gpu{.ordinal = ordinal, .name = model.name, .uuid = model.uuid};
    if (model.capability < least) {
      census.reasons.push_back(
          fmt::format("{} has compute capability {}.{}, and {} needs {}.{}", to_string(gpu),
                      model.capability / 10, model.capability % 10,
                      factors == FactorType::bf16 ? "bf16" : "fp32", least / 10, least % 10));
    } else if (model.name != best.name) {
      census.reasons.push_back(to_string(gpu) +
                               " is of another model, and would round differently");
    } else {
      census.gpus.push_back(gpu);
    }
  }
  return census;
}

std::shared_ptr<Accelerator> open_gpu(std::uint32_t ordinal) { return driver().open(ordinal); }

}  // namespace holdfast
