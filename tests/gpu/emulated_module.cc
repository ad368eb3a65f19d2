// Stands in for libholdfast_cuda.so. EMULATED_GPUS lists the capabilities of its GPUs: "80,90". If
// the file EMULATED_FAULT appears, the GPU that removes it fails.

#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "base/error.h"
#include "tests/gpu/emulated_gpu.h"

namespace holdfast {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

class EmulatedDriver final : public GpuDriver {
 public:
  std::vector<GpuModel> list() const override {
    std::vector<GpuModel> models;
    std::istringstream capabilities(variable("EMULATED_GPUS"));
    for (std::string each; std::getline(capabilities, each, ',');) {
      models.push_back({.name = "Emulated sm_" + each, .capability = std::stoi(each)});
    }
    return models;
  }

  std::unique_ptr<Accelerator> open(std::uint32_t ordinal) const override {
    if (ordinal >= list().size()) throw Error("CUDA cannot use the GPU: invalid device ordinal");
    return make_emulated_gpu({.check_health = [fault = variable("EMULATED_FAULT")] {
      if (::unlink(fault.c_str()) != 0) return;
      throw Error("CUDA cannot finish its work: uncorrectable ECC error encountered");
    }});
  }
};

}  // namespace

const GpuDriver* holdfast_gpu_driver() {
  static const EmulatedDriver driver;
  return &driver;
}

}  // namespace holdfast
