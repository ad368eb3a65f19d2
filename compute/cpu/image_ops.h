#pragma once

#include <cstdint>
#include <memory>

#include "compute/factor_type.h"
#include "compute/image_ops.h"

namespace holdfast {

std::unique_ptr<ImageOps> make_cpu_image_ops(std::uint32_t threads, FactorType factors);

}  // namespace holdfast
