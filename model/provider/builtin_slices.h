#pragma once

#include <memory>
#include <vector>

#include "core/provider/provider.h"
#include "model/trainable.h"

namespace holdfast {

/// Feeds `model` the batches of the job's training data. If it `prefetches`, other threads read and
/// stage them ahead. `job` must outlive it.
std::unique_ptr<SliceComputer> make_slice_computer(const Job& job, std::unique_ptr<Trainable> model,
                                                   std::vector<TableLayout> tables,
                                                   bool prefetches);

}  // namespace holdfast
