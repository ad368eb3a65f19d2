#pragma once

#include <memory>

#include "compute/sequence_ops.h"

namespace holdfast {

class Workbench;

/// `bench` must outlive them.
std::unique_ptr<SequenceOps> make_gpu_sequence_ops(Workbench& bench);

}  // namespace holdfast
