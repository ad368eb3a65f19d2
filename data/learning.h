#pragma once

#include "data/sample.h"
#include "job/job.h"

namespace holdfast {

/// Whether any feature lacks something that only the training data can tell.
bool has_more_to_learn(const Job& job);

/// Sets each such feature's `learnt` from a sample of the job's training data: statistics to
/// normalise by, the names of classes, and the order in which dates are written. Equal samples give
/// equal bits. Throws InputError.
void learn(const Sample& sample, Job& job);
/// The same from `count` records, which `get` fills in with each feature's keys in turn.
void learn(std::size_t count, const std::function<void(std::size_t number, Record&)>& get,
           Job& job);

}  // namespace holdfast
