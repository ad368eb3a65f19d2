#pragma once

#include "core/job/job.h"
#include "core/job/value.h"

namespace holdfast {

/// Reads every key of a job, each by itself: names that refer to one another are left to
/// `resolve_references`. The document's paths must have been assigned. Throws InputError.
Job read_keys(const Value& root);

/// The document that `read_keys` would read as `job`.
Value write_keys(const Job& job);

}  // namespace holdfast
