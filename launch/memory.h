#pragma once

#include <cstdint>

#include "core/job/cluster_spec.h"
#include "model/model.h"

namespace holdfast {

/// The least that the replicas of `spec` hold for tensors, in bytes.
std::uint64_t memory_needed(const Job& job, const ModelSummary& model, const ClusterSpec& spec);

/// Throws InputError if `memory_needed` is more than this host, or this process's cgroup, has in
/// all.
void require_memory(const Job& job, const ModelSummary& model, const ClusterSpec& spec);

/// What each server of `spec` may spend on tables, or in a job without any on its copies of the
/// dense parameters: `cluster.ps_memory_gb`, or a part of what all else leaves of this host's
/// memory.
std::uint64_t memory_for_shards(const Job& job, const ModelSummary& model, const ClusterSpec& spec);

}  // namespace holdfast
