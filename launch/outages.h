#pragma once

#include <functional>

#include "launch/train.h"

// What `train` does about an Outage that reaches its supervisor.

namespace holdfast {

/// Calls `step` again after each Outage, and says why. Throws the last once `cluster.wait_seconds`
/// have passed. `step` must be safe to repeat.
void wait_out_outages(const TrainOptions& options, const std::function<void()>& step);

/// What `part` returns, or after an Outage the end of a stopped job, which a platform restarts.
End stop_at_outage(const std::function<End()>& part);

}  // namespace holdfast
