#include "compute/cpu/sequence_ops.h"

namespace holdfast {

std::unique_ptr<SequenceOps> make_cpu_sequence_ops(std::uint32_t /*threads*/) {
  return std::make_unique<SequenceOps>();
}

}  // namespace holdfast
