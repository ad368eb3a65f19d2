#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "job/job.h"

namespace holdfast {

/// Of a class feature: 0 if it is left to the data, and has not been learnt.
std::uint32_t class_count(const FeatureSpec& feature);

/// What to call each class of a class feature; none if they are only numbered.
std::vector<std::string> class_names(const FeatureSpec& feature);

/// Of an id feature.
std::size_t field_count(const FeatureSpec& feature);

/// Of an id feature: one for each field, or for each part if it is a cross.
std::vector<IdSource> id_sources(const FeatureSpec& feature);

/// Leaves the job as a host that reads no data knows it.
void forget_learnt(Job& job);

}  // namespace holdfast
