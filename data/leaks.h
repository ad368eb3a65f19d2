#pragma once

#include "data/listing.h"
#include "job/job.h"

// Ways in which a job's scores would be of answers that the model was shown. Each of these throws
// InputError for its own. The listings are of `data.train` unless they are named otherwise.

namespace holdfast {

/// A layer reads a column of a loss's target, and the model is no autoencoder. Or a target's gaps
/// would be filled with what was learnt.
void refuse_target_among_inputs(const Files& files, const Job& job, const Listing& listing);

/// Evaluation would read a file, or an array of one, that training reads. A `data.eval` that
/// repeats `data.train` asks for just that, unless it is an archive of parts: then this returns
/// true.
bool refuse_shared_files(const Files& files, const Job& job, const Listing& listing,
                         const Listing& eval);

/// A file is listed under two names, which a holdout by place would put on both sides.
void refuse_linked_files(const Listing& listing);

}  // namespace holdfast
