#pragma once

#include <memory>

#include "worker/allreduce/allreduce_strategy.h"

namespace holdfast {

/// Computes from the weights in `strategy`, and offers it the dense gradients. Rows are pulled from
/// servers and pushed to them as in any sync job. `strategy` must outlive the trainer.
std::unique_ptr<Trainer> make_group_trainer(const Trainer::Parts& parts,
                                            AllReduceStrategy& strategy);

}  // namespace holdfast
