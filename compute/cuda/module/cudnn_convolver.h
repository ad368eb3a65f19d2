#pragma once

#include <map>
#include <memory>

#include "compute/cuda/accelerator.h"
#include "compute/cuda/module/handles.h"

namespace holdfast {

/// Accelerator::convolve, on the current GPU. The stream must outlive it.
class CudnnConvolver {
 public:
  explicit CudnnConvolver(cudaStream_t stream);
  CudnnConvolver(const CudnnConvolver&) = delete;
  CudnnConvolver& operator=(const CudnnConvolver&) = delete;
  ~CudnnConvolver();

  bool convolve(const DnnProblem& problem, const DnnTensors& tensors);

 private:
  class Plan;

  void* workspace_of(std::size_t bytes);

  cudaStream_t stream_;
  CudaOwner<cudnnHandle_t, cudnnDestroy> handle_;
  CudaWorkspace workspace_;
  std::size_t workspace_bytes_ = 0;
  std::map<DnnProblem, std::unique_ptr<Plan>> plans_;
};

}  // namespace holdfast
