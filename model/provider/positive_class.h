#pragma once

#include "core/job/job.h"

namespace holdfast {

/// Sets `model.positive` to the rarer of two classes in the training data, if a metric needs one
/// and neither the job nor the names say which. Each evaluation would otherwise go by its own rows.
/// The training data has been surveyed. Throws as reading it does.
void settle_positive_class(Job& job);

}  // namespace holdfast
