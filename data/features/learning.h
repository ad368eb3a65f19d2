#pragma once

#include "core/job/job.h"
#include "data/checks/sample.h"

namespace holdfast {

/// Whether any feature lacks something that only the training data can tell.
bool has_more_to_learn(const Job& job);

/// Sets each such feature's `learnt` from the listed training data. A sample without the holdout
/// gives what fills gaps, statistics to normalise by, and the order in which dates are written. The
/// names of classes come from every row. Equal data gives equal bits. Throws InputError.
void learn(const Files& files, const Listing& listing, RandomKey key, Job& job);
/// Learns likewise from `count` records in memory, which `get` fills in with each feature's keys in
/// turn.
void learn(std::size_t count, const std::function<void(std::size_t number, Record&)>& get,
           Job& job);

}  // namespace holdfast
