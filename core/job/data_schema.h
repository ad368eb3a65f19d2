#pragma once

#include <vector>

#include "core/job/job.h"
#include "core/job/table.h"

// The keys of `[data]` and `[features]`.

namespace holdfast {

/// Throws InputError if the ranges of a document, which has not been validated, stand for more than
/// kMaxExpandedNames.
void require_bearable_ranges(const Value& root);

void describe_data(Table& table, DataSpec& data);

struct FeaturesForm {
  static void read(const Value& value, std::vector<FeatureSpec>& field);
  static Value write(const std::vector<FeatureSpec>& field);
};

}  // namespace holdfast
