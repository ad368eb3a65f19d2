#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/job/job.h"

namespace holdfast {

/// For each of a model's tensors, by name, whether a warm start takes it.
using TakenTensors = std::map<std::string, bool>;

/// Gives a feature the scaling or the order of classes that it has in `source`, if the weights that
/// read or predict it are taken. With `has_data` it may survey the training data. Returns a line
/// for each. Throws InputError where the job's keys would give those weights another meaning.
std::vector<std::string> inherit_features(const Job& source, const TakenTensors& taken,
                                          bool has_data, Job& job);

}  // namespace holdfast
