#pragma once

#include "core/job/job.h"
#include "data/listing.h"

namespace holdfast {

/// Notes in the listing of `data.train` where a holdout of the last rows begins. Small data is
/// counted; in more, the place is reckoned from the bytes, and only its block is counted. Throws as
/// a RecordReader does.
void place_holdout(const Files& files, Job job, Listing& listing);

/// Notes in the listing of `data.train` how many records precede each block of its first files, so
/// that a holdout by place does not depend on where blocks begin. Throws as a RecordReader does.
void number_records(const Files& files, Job job, Listing& listing);

}  // namespace holdfast
