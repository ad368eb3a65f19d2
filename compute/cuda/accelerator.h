#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "compute/factor_type.h"

// All that the project asks of CUDA. The module implements it, and the tests emulate it.

namespace holdfast {

struct GpuKernel;

/// A CUDA stream. Each runs its work in order, asynchronously to the host and to the others.
enum class GpuQueue : std::uint8_t {
  compute,
  /// A Device's copies beside its arithmetic.
  upload,
  download,
  /// Sums among workers.
  exchange,
  /// Copies that wait for nothing else, and whose callers wait for them.
  transfer
};
inline constexpr std::size_t kGpuQueues = 5;

/// `pinned` memory is the host's, and the GPU can copy to and from it by itself.
enum class GpuPlace : std::uint8_t { device, pinned };

/// Marks the work that a queue had been given when the event was last `record`ed; at first none.
enum class GpuEvent : std::uint32_t {};

/// c = op(a) · op(b), in the words of BLAS: column by column, with c being m by n.
struct BlasMatmul {
  FactorType type = FactorType::fp32;
  bool transposes_a = false;
  bool transposes_b = false;
  int m = 0;
  int n = 0;
  int k = 0;
  const void* a = nullptr;
  int lda = 0;
  const void* b = nullptr;
  int ldb = 0;
  float* c = nullptr;
  /// The number of matmuls. The matrices of each follow those of the one before without gaps.
  int count = 1;
};

/// A convolution as cuDNN takes it: x and y are NHWC, w is KRSC, all three are of one type, and
/// padding is the same on either side.
struct DnnProblem {
  /// The tensor that is written. For w and x it gets a gradient, and y holds one.
  enum class Result : std::uint8_t { y, w, x };
  struct Axis {
    int extent = 0;
    int stops = 0;
    int taps = 0;
    int stride = 0;
    int dilation = 0;
    int padding = 0;

    auto operator<=>(const Axis&) const = default;
  };

  Result result = Result::y;
  FactorType type = FactorType::fp32;
  int images = 0;
  int channels = 0;
  int filters = 0;
  Axis down;
  Axis across;

  auto operator<=>(const DnnProblem&) const = default;
};

/// Each tensor begins at a multiple of kAlignment.
struct DnnTensors {
  static constexpr std::size_t kAlignment = 16;

  void* x = nullptr;
  void* w = nullptr;
  void* y = nullptr;
};

/// One GPU. Any thread may make any call, except that `matmul` and `convolve`, which go to the
/// compute queue, are for one thread at a time. Any call but `release` and `holds` throws Error if
/// it or any earlier work has failed, and the GPU is then of no more use.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  /// `bytes` is not 0. The memory holds garbage, and is aligned for any use.
  virtual void* allocate(GpuPlace place, std::size_t bytes) = 0;
  /// Waits for all queues first.
  virtual void release(GpuPlace place, void* memory) noexcept = 0;
  /// Whether the bytes lie within one allocation on the device.
  virtual bool holds(const void* memory, std::size_t bytes) const = 0;

  /// Copies within the device's memory, or between it and pinned memory.
  virtual void copy(GpuQueue queue, const void* from, void* to, std::size_t bytes) = 0;
  virtual void zero(GpuQueue queue, void* memory, std::size_t bytes) = 0;
  virtual void launch(GpuQueue queue, const GpuKernel& kernel) = 0;
  virtual void matmul(const BlasMatmul& product) = 0;
  /// Returns false, with nothing done, if cuDNN has no deterministic algorithm.
  virtual bool convolve(const DnnProblem& problem, const DnnTensors& tensors) = 0;

  /// The queue's `cudaStream_t`, for another library to give work to, in order with the queue's
  /// own. It lasts as long as the accelerator.
  virtual void* share(GpuQueue queue) = 0;

  /// The event lasts as long as the accelerator.
  virtual GpuEvent make_event() = 0;
  virtual void record(GpuEvent event, GpuQueue queue) = 0;
  /// Makes the queue's later work wait for what the event marks now.
  virtual void make_queue_wait(GpuQueue queue, GpuEvent event) = 0;
  /// Blocks the host until the event's work is done. If a GPU hangs, its worker is stuck, and is
  /// restarted like any other.
  virtual void wait(GpuEvent event) = 0;
};

struct GpuModel {
  /// "NVIDIA H100 80GB HBM3".
  std::string name;
  /// 90 for compute capability 9.0.
  int capability = 0;
  /// "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6", as nvidia-smi prints it.
  std::string uuid;
};

/// Finds and opens GPUs. Its calls throw Error with CUDA's message.
class GpuDriver {
 public:
  virtual ~GpuDriver() = default;

  /// The GPUs that CUDA_VISIBLE_DEVICES leaves, by their ordinals. It takes none of their memory.
  virtual std::vector<GpuModel> list() const = 0;
  virtual std::unique_ptr<Accelerator> open(std::uint32_t ordinal) const = 0;
};

/// The entry point of libholdfast_cuda.so.
extern "C" const GpuDriver* holdfast_gpu_driver();

}  // namespace holdfast
