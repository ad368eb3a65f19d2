#pragma once

#include <string>
#include <string_view>

#include "core/job/job.h"

namespace holdfast {

/// The text of model.json: with the weights, all that prediction needs.
std::string model_json(const Job& job);

/// A job with the features and model of a model.json, no sources, and defaults for the rest. Throws
/// InputError, naming `origin`.
Job job_from_model_json(std::string_view json, std::string_view origin);

}  // namespace holdfast
