#pragma once

#include "core/job/job.h"
#include "core/job/table.h"

// The keys of `[optimizer]`, and of a layer's own.

namespace holdfast {

void describe_optimizer(Table& table, OptimizerSpec& optimizer);
void describe_layer_optimizer(Table& table, OptimizerSpec& optimizer);

}  // namespace holdfast
