// Stands in for libholdfast_cuda.so. EMULATED_GPUS lists the capabilities of its GPUs: "80,90". If
// the file EMULATED_FAULT appears, the GPU that removes it fails. If EMULATED_TRAFFIC names a
// folder, each process that opens a GPU keeps its GpuTraffic in a file there, named by its id. With
// EMULATED_WRONG_PRODUCTS, it multiplies wrongly.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <sstream>

#include "core/base/error.h"
#include "tests/gpu/emulated_gpu.h"

namespace holdfast {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::shared_ptr<GpuTraffic> traffic_of_process() {
  const std::string folder = variable("EMULATED_TRAFFIC");
  if (folder.empty()) return std::make_shared<GpuTraffic>();
  const std::string path = fmt::format("{}/{}", folder, ::getpid());
  const int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  void* counts =
      file < 0 || ::ftruncate(file, sizeof(GpuTraffic)) != 0
          ? MAP_FAILED
          : ::mmap(nullptr, sizeof(GpuTraffic), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (counts == MAP_FAILED) throw Error(with_errno("cannot keep the traffic in " + path));
  ::close(file);
  return {static_cast<GpuTraffic*>(counts), [](GpuTraffic* it) { ::munmap(it, sizeof *it); }};
}

class EmulatedDriver final : public GpuDriver {
 public:
  std::vector<GpuModel> list() const override {
    std::vector<GpuModel> models;
    std::istringstream capabilities(variable("EMULATED_GPUS"));
    for (std::string each; std::getline(capabilities, each, ',');) {
      models.push_back({.name = "Emulated sm_" + each,
                        .capability = std::stoi(each),
                        .uuid = fmt::format("GPU-00000000-0000-0000-0000-{:012x}", models.size())});
    }
    return models;
  }

  std::unique_ptr<Accelerator> open(std::uint32_t ordinal) const override {
    if (ordinal >= list().size()) throw Error("CUDA cannot use the GPU: invalid device ordinal");
    return make_emulated_gpu(
        {.multiplies_wrongly = !variable("EMULATED_WRONG_PRODUCTS").empty(),
         .check_health =
             [fault = variable("EMULATED_FAULT"),
              has_failed = std::make_shared<std::atomic<bool>>()] {
               // Such an error lasts, as in CUDA: the first to meet it may only be reading ahead.
               if (::unlink(fault.c_str()) == 0) *has_failed = true;
               if (!*has_failed) return;
               throw Error("CUDA cannot finish its work: uncorrectable ECC error encountered");
             },
         .traffic = traffic_of_process()});
  }
};

}  // namespace

const GpuDriver* holdfast_gpu_driver() {
  static const EmulatedDriver driver;
  return &driver;
}

}  // namespace holdfast
