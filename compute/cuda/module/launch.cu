// The only file that nvcc compiles: it gives each kernel its threads.

#include <type_traits>

#include "compute/cuda/kernel.h"
#include "compute/cuda/module/launch.h"

namespace holdfast {
namespace {

constexpr GpuIndex kBlockSize = 256;
constexpr unsigned kAllLanes = 0xFFFFFFFF;

/// The `warp` argument that kernels/common.h describes. Its functions compile for the host too, so
/// that the kernels' functions may call them, but the host never does.
struct Warp {
  GpuIndex lane;

  template <class Body>
  __host__ __device__ void each(GpuIndex count, const Body& body) const {
    for (GpuIndex i = lane; i < count; i += kWarpSize) body(i);
  }

  template <class Term>
  __host__ __device__ auto sum(GpuIndex count, const Term& term) const {
    decltype(term(0)) result = 0;
    each(count, [&](GpuIndex i) { result += term(i); });
    for (int gap = kWarpSize / 2; gap > 0; gap /= 2) result += exchange(result, gap);
    return result;
  }

  template <class Term>
  __host__ __device__ float most(GpuIndex count, const Term& term) const {
    float result = -INFINITY;
    each(count, [&](GpuIndex i) { result = fmaxf(result, term(i)); });
    for (int gap = kWarpSize / 2; gap > 0; gap /= 2) result = fmaxf(result, exchange(result, gap));
    return result;
  }

  template <class Body>
  __host__ __device__ void once(const Body& body) const {
    if (lane == 0) body();
  }

  /// Both lanes of a pair then add the same two numbers, so all end with the same bits.
  template <class Number>
  __host__ __device__ static Number exchange(Number own, [[maybe_unused]] int gap) {
#ifdef __CUDA_ARCH__
    return __shfl_xor_sync(kAllLanes, own, gap);
#else
    return own;
#endif
  }
};

template <class Function>
__global__ void run_threads(const __grid_constant__ Function function, GpuIndex count) {
  const GpuIndex index = (blockIdx.x * kBlockSize) + threadIdx.x;
  if (index < count) function(index);
}

template <class Function>
__global__ void run_quads(const __grid_constant__ Function function, GpuIndex count) {
  const GpuIndex number = (blockIdx.x * kBlockSize) + threadIdx.x;
  if (number < QuadPlace::in(count)) function(QuadPlace::of(number, count));
}

template <class Function>
__global__ void run_warps(const __grid_constant__ Function function, GpuIndex count) {
  const GpuIndex index = (blockIdx.x * (kBlockSize / kWarpSize)) + (threadIdx.x / kWarpSize);
  if (index < count) function(index, Warp{threadIdx.x % kWarpSize});
}

template <class Function>
__global__ void run_blocks(const __grid_constant__ Function function) {
  static_assert(kBlockRows * kBlockQuads == kBlockSize);
  constexpr GpuIndex kWarps = kBlockSize / kWarpSize;
  __shared__ QuadSums of_warps[kWarps][kBlockQuads];
  const GpuIndex quad = threadIdx.x % kBlockQuads;
  QuadSums sums = function.gather(blockIdx.x, threadIdx.x / kBlockQuads, quad);
  for (int gap = kBlockQuads; gap < kWarpSize; gap *= 2) {
    for_elements([&](GpuIndex lane) {
      sums.values[lane] += Warp::exchange(sums.values[lane], gap);
      sums.products[lane] += Warp::exchange(sums.products[lane], gap);
    });
  }
  if (threadIdx.x % kWarpSize == quad) of_warps[threadIdx.x / kWarpSize][quad] = sums;
  __syncthreads();
  if (threadIdx.x != quad) return;
  for (GpuIndex warp = 1; warp < kWarps; ++warp) sums += of_warps[warp][quad];
  function.keep(blockIdx.x, quad, sums);
}

template <class Function>
void start(const Function& function, GpuIndex count, cudaStream_t stream) {
  if constexpr (std::is_invocable_v<Function, GpuIndex>) {
    run_threads<<<((count - 1) / kBlockSize) + 1, kBlockSize, 0, stream>>>(function, count);
  } else if constexpr (std::is_invocable_v<Function, QuadPlace>) {
    const GpuIndex blocks = ((count - 1) / (kBlockSize * kQuadSize)) + 1;
    run_quads<<<blocks, kBlockSize, 0, stream>>>(function, count);
  } else if constexpr (IsForBlocks<Function>) {
    run_blocks<<<count, kBlockSize, 0, stream>>>(function);
  } else {
    const GpuIndex blocks = ((count - 1) / (kBlockSize / kWarpSize)) + 1;
    run_warps<<<blocks, kBlockSize, 0, stream>>>(function, count);
  }
}

}  // namespace

cudaError_t launch_kernel(const GpuKernel& kernel, cudaStream_t stream) {
  // The libraries may leave errors behind that they have dealt with. A fatal one comes again.
  cudaGetLastError();
  std::visit([&](const auto& function) { start(function, kernel.count, stream); }, kernel.function);
  return cudaGetLastError();
}

}  // namespace holdfast
