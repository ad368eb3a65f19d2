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

/// Whether it is a number feature that is made from a date.
bool is_calendar(const FeatureSpec& feature);

/// Of a number feature: what one row of a table gives it.
std::size_t values_per_row(const FeatureSpec& feature);

/// How many of a window's rows those are.
std::uint32_t rows_read(const WindowSpec& window, WindowRows rows);

/// Leaves the job as a host that reads no data knows it.
void forget_learnt(Job& job);

}  // namespace holdfast
