#pragma once

#include <cstdint>
#include <memory>

#include "compute/image_ops.h"

namespace holdfast {

std::unique_ptr<ImageOps> make_cpu_image_ops(std::uint32_t threads);

}  // namespace holdfast
