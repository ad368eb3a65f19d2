#pragma once

#include "data/sample.h"
#include "job/job.h"

namespace holdfast {

/// Whether any feature lacks something that only the training data can tell.
bool has_more_to_learn(const Job& job);

/// Sets each such feature's `learnt` from a sample of the job's training data: statistics to
/// normalise by, and the names of classes. Equal samples give equal bits. Throws InputError.
void learn(const Sample& sample, Job& job);

}  // namespace holdfast
