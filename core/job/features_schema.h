#pragma once

#include <vector>

#include "core/job/job.h"
#include "core/job/table.h"

// The keys of `[features]`.

namespace holdfast {

/// `read` throws InputError, also for keys of a feature that contradict each other.
struct FeaturesForm {
  static void read(const Value& value, std::vector<FeatureSpec>& field);
  static Value write(const std::vector<FeatureSpec>& field);
};

}  // namespace holdfast
