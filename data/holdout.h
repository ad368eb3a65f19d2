#pragma once

#include "data/listing.h"
#include "job/job.h"

namespace holdfast {

/// Notes in the listing of `data.train` where a holdout of the last rows begins. Small data is
/// counted; in more, the place is reckoned from the bytes, and only its block is counted. Throws as
/// a RecordReader does.
void place_holdout(const Files& files, Job job, Listing& listing);

}  // namespace holdfast
