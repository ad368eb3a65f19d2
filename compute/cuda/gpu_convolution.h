#pragma once

#include <set>
#include <span>

#include "compute/cuda/workbench.h"

namespace holdfast {

/// The tensors of a convolution. Each may stand for its gradient.
struct ConvolvedTensors {
  std::span<const float> x;
  std::span<const float> kernel;
  /// Is added to a resulting y. It may be empty.
  std::span<const float> bias;
  std::span<const float> y;
  /// The one of those that is written.
  std::span<float> result;
};

/// Convolves through cuDNN where it has a deterministic way, and otherwise through the project's
/// kernels, which it names in the log. `bench` must outlive it.
class GpuConvolutions {
 public:
  explicit GpuConvolutions(Workbench& bench) : bench_(bench) {}

  void convolve(const Convolving& step, DnnProblem::Result result, const ConvolvedTensors& tensors);

 private:
  Workbench& bench_;
  std::set<Convolving> named_;
};

}  // namespace holdfast
