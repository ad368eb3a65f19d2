#pragma once

#include <optional>
#include <span>
#include <string>

#include "report/status.h"

namespace holdfast {

struct Bottleneck {
  StepPart part = StepPart::compute;
  /// Who is slow at what, and what would help.
  std::string text;
};

// `mean_step_time` and `find_bottleneck` give nothing unless a worker has been timed.

std::optional<StepTime> mean_step_time(std::span<const ReplicaStatus> replicas);
/// A step is as slow as its busiest worker, so that one's time decides.
std::optional<Bottleneck> find_bottleneck(std::span<const ReplicaStatus> replicas);

/// "0.42 ms", "1.3 s".
std::string in_seconds(double seconds);

}  // namespace holdfast
