#pragma once

#include <set>
#include <span>

#include "compute/cuda/gpu_context.h"

namespace holdfast {

/// The tensors of a convolution. Each may stand for its gradient.
struct ConvolvedTensors {
  std::span<const float> x;
  std::span<const float> kernel;
  /// Added to y when y is the result. It may be empty.
  std::span<const float> bias;
  std::span<const float> y;
  /// The tensor above that is written.
  std::span<float> result;
};

/// Convolves through cuDNN where that has a deterministic algorithm, and otherwise through the
/// project's own kernels, which it reports in the log. `context` must outlive it.
class GpuConvolutions {
 public:
  explicit GpuConvolutions(GpuContext& context) : context_(context) {}

  void convolve(const ConvolutionOp& step, DnnProblem::Result result,
                const ConvolvedTensors& tensors);

 private:
  GpuContext& context_;
  std::set<ConvolutionOp> named_;
};

}  // namespace holdfast
