#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "compute/cuda/accelerator.h"
#include "compute/cuda/module/cudnn_convolver.h"
#include "compute/cuda/module/handles.h"
#include "compute/cuda/module/launch.h"

namespace holdfast {
namespace {

using StreamOwner = CudaOwner<cudaStream_t, cudaStreamDestroy>;
using EventOwner = CudaOwner<cudaEvent_t, cudaEventDestroy>;
using BlasOwner = CudaOwner<cublasHandle_t, cublasDestroy>;

/// What NVIDIA recommends for an H100. With a workspace of its own, cuBLAS chooses its algorithm
/// by the problem alone.
constexpr std::size_t kBlasWorkspaceBytes = std::size_t{32} << 20U;

class CudaAccelerator final : public Accelerator {
 public:
  explicit CudaAccelerator(int ordinal) : ordinal_(ordinal) {
    select();
    for (StreamOwner& stream : streams_) {
      stream = make_owned<StreamOwner>("make a stream", cudaStreamCreateWithFlags,
                                       unsigned{cudaStreamNonBlocking});
    }
    blas_workspace_.reset(allocate_on_gpu(kBlasWorkspaceBytes));
    blas_ = make_owned<BlasOwner>("start", cublasCreate);
    // In this order: setting the stream forgets the workspace.
    check_cuda(cublasSetStream(blas_.get(), stream(GpuQueue::compute)), "start");
    check_cuda(cublasSetWorkspace(blas_.get(), blas_workspace_.get(), kBlasWorkspaceBytes),
               "start");
    check_cuda(cublasSetAtomicsMode(blas_.get(), CUBLAS_ATOMICS_NOT_ALLOWED), "start");
  }
  CudaAccelerator(const CudaAccelerator&) = delete;
  CudaAccelerator& operator=(const CudaAccelerator&) = delete;
  ~CudaAccelerator() override { drain(); }

  void* allocate(GpuPlace place, std::size_t bytes) override {
    select();
    if (place == GpuPlace::device) {
      auto* memory = static_cast<std::byte*>(allocate_on_gpu(bytes));
      const std::scoped_lock lock(mutex_);
      allocations_.emplace(memory + bytes, memory);
      return memory;
    }
    void* memory = nullptr;
    check_cuda(cudaMallocHost(&memory, bytes), fmt::format("pin {} bytes", bytes));
    return memory;
  }

  void release(GpuPlace place, void* memory) noexcept override {
    drain();
    if (place == GpuPlace::device) {
      const std::scoped_lock lock(mutex_);
      allocations_.erase(allocations_.upper_bound(static_cast<std::byte*>(memory)));
    }
    place == GpuPlace::device ? cudaFree(memory) : cudaFreeHost(memory);
  }

  bool holds(const void* memory, std::size_t bytes) const override {
    const auto* first = static_cast<const std::byte*>(memory);
    const std::scoped_lock lock(mutex_);
    const auto found = allocations_.lower_bound(first + bytes);
    return found != allocations_.end() && !std::less()(first, found->second);
  }

  void copy(GpuQueue queue, const void* from, void* to, std::size_t bytes) override {
    select();
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream(queue)), "copy");
  }

  void zero(GpuQueue queue, void* memory, std::size_t bytes) override {
    select();
    check_cuda(cudaMemsetAsync(memory, 0, bytes, stream(queue)), "clear memory");
  }

  void launch(GpuQueue queue, const GpuKernel& kernel) override {
    select();
    check_cuda(launch_kernel(kernel, stream(queue)), "start a kernel");
  }

  void matmul(const BlasMatmul& it) override {
    select();
    const cudaDataType type = it.type == FactorType::bf16 ? CUDA_R_16BF : CUDA_R_32F;
    const float one = 1;
    const float zero = 0;
    const cublasOperation_t on_a = it.transposes_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasOperation_t on_b = it.transposes_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    const std::int64_t m = it.m;
    const std::int64_t n = it.n;
    check_cuda(it.count == 1
                   ? cublasGemmEx(blas_.get(), on_a, on_b, it.m, it.n, it.k, &one, it.a, type,
                                  it.lda, it.b, type, it.ldb, &zero, it.c, CUDA_R_32F, it.m,
                                  CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT)
                   : cublasGemmStridedBatchedEx(blas_.get(), on_a, on_b, it.m, it.n, it.k, &one,
                                                it.a, type, it.lda, m * it.k, it.b, type, it.ldb,
                                                n * it.k, &zero, it.c, CUDA_R_32F, it.m, m * n,
                                                it.count, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
               "multiply");
  }

  bool convolve(const DnnProblem& problem, const DnnTensors& tensors) override {
    select();
    if (!convolver_) convolver_.emplace(stream(GpuQueue::compute));
    return convolver_->convolve(problem, tensors);
  }

  void* share(GpuQueue queue) override { return stream(queue); }

  GpuEvent make_event() override {
    select();
    const std::scoped_lock lock(mutex_);
    events_.push_back(make_owned<EventOwner>("make an event", cudaEventCreateWithFlags,
                                             unsigned{cudaEventDisableTiming}));
    return static_cast<GpuEvent>(events_.size() - 1);
  }

  void record(GpuEvent event, GpuQueue queue) override {
    select();
    check_cuda(cudaEventRecord(handle(event), stream(queue)), "record an event");
  }

  void make_queue_wait(GpuQueue queue, GpuEvent event) override {
    select();
    check_cuda(cudaStreamWaitEvent(stream(queue), handle(event), 0), "order its streams");
  }

  void wait(GpuEvent event) override {
    select();
    check_cuda(cudaEventSynchronize(handle(event)), "finish its work");
  }

 private:
  /// The choice of a GPU belongs to a thread, and the next call may come from another.
  void select() const { check_cuda(cudaSetDevice(ordinal_), "use the GPU"); }

  /// A failure is reported by whoever needs a result.
  void drain() noexcept {
    cudaSetDevice(ordinal_);
    for (const StreamOwner& stream : streams_) cudaStreamSynchronize(stream.get());
  }

  cudaStream_t stream(GpuQueue queue) const {
    return streams_[static_cast<std::size_t>(queue)].get();
  }
  cudaEvent_t handle(GpuEvent event) const {
    const std::scoped_lock lock(mutex_);
    return events_[static_cast<std::size_t>(event)].get();
  }

  int ordinal_;
  std::array<StreamOwner, kGpuQueues> streams_;
  /// Guards the events and the allocations, and is never held while waiting for the GPU.
  mutable std::mutex mutex_;
  /// Maps the end of each allocation to its beginning.
  std::map<const std::byte*, const std::byte*> allocations_;
  std::vector<EventOwner> events_;
  CudaWorkspace blas_workspace_;
  BlasOwner blas_;
  /// Made by the first convolution: cuDNN is slow to start, and most models have none.
  std::optional<CudnnConvolver> convolver_;
};

std::string text_of(const cudaUUID_t& uuid) {
  std::string text = "GPU";
  for (std::size_t i = 0; i < sizeof uuid.bytes; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

class CudaDriver final : public GpuDriver {
 public:
  std::vector<GpuModel> list() const override {
    int count = 0;
    check_cuda(cudaGetDeviceCount(&count), "list the GPUs");
    std::vector<GpuModel> models;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      cudaDeviceProp properties{};
      check_cuda(cudaGetDeviceProperties(&properties, ordinal), "describe a GPU");
      models.push_back({.name = properties.name,
                        .capability = (10 * properties.major) + properties.minor,
                        .uuid = text_of(properties.uuid)});
    }
    return models;
  }

  std::unique_ptr<Accelerator> open(std::uint32_t ordinal) const override {
    return std::make_unique<CudaAccelerator>(static_cast<int>(ordinal));
  }
};

}  // namespace

const GpuDriver* holdfast_gpu_driver() {
  static const CudaDriver driver;
  return &driver;
}

}  // namespace holdfast
