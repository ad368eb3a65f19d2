#pragma once

#include <memory>

#include "compute/image_ops.h"
#include "compute/sequence_ops.h"

// The parts of a GPU's Device. The context must outlive them.

namespace holdfast {

class GpuContext;

std::unique_ptr<ImageOps> make_gpu_image_ops(GpuContext& context);
std::unique_ptr<SequenceOps> make_gpu_sequence_ops(GpuContext& context);

}  // namespace holdfast
