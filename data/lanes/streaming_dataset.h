#pragma once

#include <memory>

#include "data/dataset.h"
#include "data/lanes/lane_plan.h"

namespace holdfast {

/// Lanes that read the listing's blocks from front to back, through shuffle buffers. It reads
/// nothing until it is asked.
std::unique_ptr<Dataset> open_streaming_dataset(const Job& job, Split split, Listing listing,
                                                const LaneSizes& sizes);

}  // namespace holdfast
