#pragma once

#include <span>
#include <vector>

#include "core/base/ids.h"

namespace holdfast {

/// One step of a ProvidedOptimizer. The spans are whole flat vectors, in the memory of the worker's
/// VectorMath.
struct ProvidedUpdate {
  struct Tensor {
    /// If not, the tensor must stay as it is.
    bool has_gradient = false;
    /// If not, its part of `state` is garbage, and the optimizer starts it afresh.
    bool has_state = false;
  };

  Step version = 0;
  /// The batch's mean, clipped. The optimizer may overwrite it.
  std::span<float> gradient;
  /// Those of `version`, to be updated in place.
  std::span<float> weights;
  std::span<float> state;
  /// In the layout's order.
  std::vector<Tensor> tensors;
  /// `state` holds what the optimizer's last step in this process left there.
  bool continues_last_step = false;
};

}  // namespace holdfast
