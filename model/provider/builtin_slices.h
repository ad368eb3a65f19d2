#pragma once

#include <memory>
#include <vector>

#include "core/provider/provider.h"
#include "data/dataset.h"
#include "model/trainable.h"

namespace holdfast {

/// Feeds `model` the batches of `data`. If it `prefetches`, other threads read and stage them
/// ahead.
std::unique_ptr<SliceComputer> make_slice_computer(std::unique_ptr<Dataset> data,
                                                   std::unique_ptr<Trainable> model,
                                                   std::vector<TableLayout> tables,
                                                   bool prefetches);

}  // namespace holdfast
