#pragma once

#include <cstdint>
#include <optional>

#include "core/storage/store.h"
#include "fault/planner.h"

namespace holdfast {

/// control/run.json: what a run's chief knows and the other hosts may not. It is written last as a
/// run begins, so there is nothing to join or to take over without it.
struct RunInfo {
  std::uint64_t job_digest = 0;
  /// Tells which key the run has, if that is exchanged; else 0.
  std::uint64_t key_mark = 0;
  /// Replicas that join later are numbered after these.
  ReplicaCounts replica_counts;
  /// The index of the evaluator that runs beside the master.
  std::uint32_t evaluator = 0;
  /// The examples in an epoch; 0 if that is not known.
  std::uint64_t train_examples = 0;
};

/// Throws Error.
void write_run(Store& store, const RunInfo& run);
/// Nothing if there is none. Throws InputError if it is damaged.
std::optional<RunInfo> read_run(const Store& store);

}  // namespace holdfast
