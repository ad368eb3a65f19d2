#pragma once

#include <functional>
#include <memory>

#include "compute/cuda/accelerator.h"
#include "core/base/log.h"
#include "core/provider/provider.h"
#include "launch/supervisor/replica_start.h"

namespace holdfast {

/// Where a worker or an evaluator computes.
struct ReplicaDevice {
  /// Null for the CPU.
  std::shared_ptr<Accelerator> gpu;
  std::uint32_t ordinal = 0;
  /// The weights and gradients that the provider is given are in the GPU's memory.
  bool holds_weights = false;
  Log log;
};

using MakeProvider = std::function<std::unique_ptr<Provider>(const Recipe&, const ReplicaDevice&)>;

using MakeSegmentSource = std::function<std::unique_ptr<SegmentSource>(const Job&)>;

/// The main function of a supervisor's child: it reads its assignment and runs its role. Only a
/// worker or an evaluator calls `make_provider`, and only the master of a job with `data.follow`
/// calls `make_segment_source`. Throws InputError if it has no assignment, and otherwise ends the
/// process.
[[noreturn]] void run_replica(const MakeProvider& make_provider, const ReplicaFiles& files = {},
                              const MakeSegmentSource& make_segment_source = {});

}  // namespace holdfast
