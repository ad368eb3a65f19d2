#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <fmt/core.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include "core/base/error.h"

// NVIDIA's statuses as errors, and its handles with owners.

namespace holdfast {

inline void check_cuda(cudaError_t status, std::string_view task) {
  if (status == cudaSuccess) return;
  throw Error(fmt::format("CUDA cannot {}: {}", task, cudaGetErrorString(status)));
}

inline void check_cuda(cublasStatus_t status, std::string_view task) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(fmt::format("cuBLAS cannot {}: {}", task, cublasGetStatusString(status)));
}

inline void check_cuda(cudnnStatus_t status, std::string_view task) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(fmt::format("cuDNN cannot {}: {}", task, cudnnGetErrorString(status)));
}

template <auto kDestroy>
struct CudaDeleter {
  template <class Handle>
  void operator()(Handle handle) const {
    kDestroy(handle);
  }
};

template <class Handle, auto kDestroy>
using CudaOwner = std::unique_ptr<std::remove_pointer_t<Handle>, CudaDeleter<kDestroy>>;

/// Calls `create(&handle, arguments...)`.
template <class Owner, class Create, class... Arguments>
Owner make_owned(std::string_view task, Create create, Arguments... arguments) {
  typename Owner::pointer handle = nullptr;
  check_cuda(create(&handle, arguments...), task);
  return Owner(handle);
}

inline void* allocate_on_gpu(std::size_t bytes) {
  void* memory = nullptr;
  check_cuda(cudaMalloc(&memory, bytes), fmt::format("allocate {} bytes on the GPU", bytes));
  return memory;
}

using CudaWorkspace = CudaOwner<void*, cudaFree>;

}  // namespace holdfast
