#pragma once

#include <memory>

#include "data/dataset.h"
#include "data/lanes/lane_plan.h"

namespace holdfast {

/// Lanes over the split's listing, which must be there. It reads nothing until it is asked.
std::unique_ptr<Dataset> open_streaming_dataset(const Job& job, Split split,
                                                const LaneSizes& sizes);

}  // namespace holdfast
