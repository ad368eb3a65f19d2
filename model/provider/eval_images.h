#pragma once

#include <vector>

#include "core/provider/provider.h"
#include "data/dataset.h"

namespace holdfast {

/// Draws what the model makes of the first few examples of `data`, cut into `lanes`: the images
/// that a loss has it make, or the boxes that it finds. Any other model gets no picture, and costs
/// no read. All of them fit in one message. It blocks, and throws as Dataset::read does.
std::vector<EvalImage> draw_eval_images(const Job& job, Dataset& data, std::uint32_t lanes,
                                        WeightReader& weights);

}  // namespace holdfast
