#pragma once

#include <span>

#include "compute/cuda/accelerator.h"
#include "core/math/vector_math.h"

namespace holdfast {

/// Gives the queue a VectorMath::update, in as few launches as will hold its tensors and rules.
void update_on_gpu(Accelerator& gpu, GpuQueue queue, std::span<const TensorUpdate> tensors);

}  // namespace holdfast
