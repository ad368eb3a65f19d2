#pragma once

#include "data/record_source.h"

namespace holdfast {

/// Sets `job.data.table.learnt_decimals` from a few of the listed training files, and from all
/// over each. Throws as `open_records` does.
void learn_decimals(const Files& files, const Listing& listing, Job& job);

}  // namespace holdfast
