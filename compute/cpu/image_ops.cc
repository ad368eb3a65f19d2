#include "compute/cpu/image_ops.h"

namespace holdfast {

std::unique_ptr<ImageOps> make_cpu_image_ops(std::uint32_t /*threads*/) {
  return std::make_unique<ImageOps>();
}

}  // namespace holdfast
