#pragma once

#include <memory>

#include "compute/image_ops.h"

namespace holdfast {

class Workbench;

/// `bench` must outlive them.
std::unique_ptr<ImageOps> make_gpu_image_ops(Workbench& bench);

}  // namespace holdfast
