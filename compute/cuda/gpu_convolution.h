#pragma once

#include <span>

#include "compute/cuda/workbench.h"

namespace holdfast {

/// The tensors of a convolution. Each may stand for its gradient, and the result is among them.
struct ConvolvedTensors {
  std::span<const float> x;
  std::span<const float> kernel;
  /// Is added to a resulting y. It may be empty.
  std::span<const float> bias;
  std::span<const float> y;
};

/// Through cuDNN where it has a deterministic way, and otherwise through the project's kernels.
void convolve_on_gpu(Workbench& bench, const Convolving& step, DnnProblem::Result result,
                     const ConvolvedTensors& tensors);

}  // namespace holdfast
