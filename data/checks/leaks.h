#pragma once

#include "core/job/job.h"
#include "data/listing.h"

// Ways in which a job's scores would be of answers that the model was shown. Each function throws
// InputError in the case that its comment describes. The listings are of `data.train` unless they
// are named otherwise.

namespace holdfast {

/// A layer reads a column of a loss's target, and the model is no autoencoder. Or a target's gaps
/// would be filled with what was learnt.
void refuse_target_among_inputs(const Files& files, const Job& job, const Listing& listing);

/// Evaluation would read a file, an array of one, or a copy of one, that training reads. A
/// `data.eval` that repeats `data.train`, or has a copy of each of its files and no other, asks for
/// just that, unless it is an archive of parts: then this returns true.
bool refuse_shared_files(const Files& files, const Job& job, const Listing& listing,
                         const Listing& eval);

/// A file is listed beside a link to it or a copy, and a holdout by place would split them
/// differently.
void refuse_repeated_files(const Files& files, const DataSpec& data, const Listing& listing);

}  // namespace holdfast
