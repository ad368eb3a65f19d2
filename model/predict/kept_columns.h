#pragma once

#include <span>
#include <string>

#include "core/job/job.h"

namespace holdfast {

/// Adds a passthrough for each of the columns that has none of its name. It follows any other
/// feature of that name, so layers still find theirs.
Job with_kept_columns(Job job, std::span<const std::string> columns);

}  // namespace holdfast
