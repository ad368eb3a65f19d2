#pragma once

#include <span>
#include <vector>

#include "core/base/ids.h"

namespace holdfast {

/// One step of a ProvidedOptimizer. The spans are whole flat vectors, in the memory of the worker's
/// VectorMath.
struct ProvidedUpdate {
  Step version = 0;
  /// The batch's mean, clipped. The optimizer may overwrite it.
  std::span<float> gradient;
  /// Those of `version`, to be updated in place.
  std::span<float> weights;
  /// It starts as zeros. For a tensor that a newcomer still lacks it is garbage, like the weights.
  std::span<float> state;
  /// By tensor. Those that a newcomer still lacks have none.
  std::vector<bool> has_gradient;
  /// `state` holds what the optimizer's last step in this process left there.
  bool continues_last_step = false;
};

}  // namespace holdfast
