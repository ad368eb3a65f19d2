#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/job.h"

namespace holdfast {

/// What the keys of a boxes feature begin with, unless it has a `from`.
inline constexpr std::string_view kUsualBoxPrefix = "image/object";

/// If a boxes feature had a label map, its `learnt` has a name and an id for each class, followed
/// by any other names that the data may use, each with its class's id.
inline bool is_boxes(const FeatureSpec& feature) {
  return std::holds_alternative<BoxesFeature>(feature.kind);
}
bool has_boxes(const Job& job);

/// For a class or boxes feature. It is 0 if the count is left to the data and has not been learnt.
std::uint32_t class_count(const FeatureSpec& feature);

/// What to call each class of a class or boxes feature; none if they are only numbered.
std::vector<std::string> class_names(const FeatureSpec& feature);

/// The number of fields of an id feature.
std::size_t field_count(const FeatureSpec& feature);

/// The sources of an id feature: one for each field, or for each part if it is a cross.
std::vector<IdSource> id_sources(const FeatureSpec& feature);

/// Whether it is a number feature that is made from a date.
bool is_calendar(const FeatureSpec& feature);

/// How many values one row of a table gives a number feature.
std::size_t values_per_row(const FeatureSpec& feature);

/// How many rows of a window a feature with these `rows` reads.
std::uint32_t rows_read(const WindowSpec& window, WindowRows rows);

/// Leaves out what the survey learns, and the label maps that it learns from.
void forget_learnt(Job& job);

}  // namespace holdfast
