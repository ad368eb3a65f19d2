#pragma once

#include "data/checks/sample_check.h"

namespace holdfast {

/// Looks for the job's keys in many of the source's files, from its first to its last. It adds a
/// problem for a key that none has or that a header lacks, and a warning for one that some files do
/// not show.
void check_columns(const RecordSource& source, const Job& job, Verdicts& verdicts);

}  // namespace holdfast
