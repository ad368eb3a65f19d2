#pragma once

#include <cstdint>

#include "core/params/progress.h"

namespace holdfast {

/// Throws InputError if more than a twentieth of the job's steps would have a learning rate of 0,
/// or if a job that `had_finished` would have no other rate from `origin` on. `train_examples` may
/// be an estimate, and is 0 if there is none.
void require_live_rates(const Job& job, std::uint64_t train_examples, const Progress& origin,
                        bool had_finished);

}  // namespace holdfast
