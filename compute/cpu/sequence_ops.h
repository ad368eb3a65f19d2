#pragma once

#include <memory>

#include "compute/sequence_ops.h"

namespace holdfast {

std::unique_ptr<SequenceOps> make_cpu_sequence_ops();

}  // namespace holdfast
