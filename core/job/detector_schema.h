#pragma once

#include "core/job/job.h"
#include "core/job/value.h"

namespace holdfast {

/// Checks the ssd layers against their losses, and fills in the classes and the anchors' sizes.
/// `model` is the table that `job.model`, whose names are resolved, was read from. Throws
/// InputError.
void resolve_detectors(const Value& model, Job& job);

}  // namespace holdfast
