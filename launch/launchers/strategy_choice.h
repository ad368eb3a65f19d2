#pragma once

#include <cstdint>
#include <optional>

#include "core/job/job.h"

namespace holdfast {

/// Makes the job all-reduce if its cluster asks for that: by `--ps 0`, or if the job leaves it open
/// and the cluster `prefers_allreduce`. Every task of a cluster comes to the same answer. `servers`
/// is the flag. Throws InputError if it is 0 and the job cannot do without.
void settle_strategy(Job& job, std::optional<std::uint32_t> servers, bool prefers_allreduce);

/// Whether the job's model has a table, which is known before its data has been surveyed.
bool has_tables(const Job& job);

/// For a job whose strategy is settled.
bool needs_servers(const Job& job);

}  // namespace holdfast
