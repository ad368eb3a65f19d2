#pragma once

#include <memory>

#include "core/protocol/actor.h"
#include "core/provider/provider.h"
#include "worker/server_rows.h"

namespace holdfast {

/// The weights that score a segment: those of the checkpoint before it, or at step 0 the first
/// ones. For the compute thread. `context` and `rows` must outlive them. Throws as SavedWeights
/// does.
std::unique_ptr<WeightReader> open_segment_weights(const Context& context, Step step,
                                                   ServerRows& rows);

}  // namespace holdfast
