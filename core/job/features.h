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

/// Its `learnt`, if it had a label map, has a name and an id for each class, and after those any
/// other names that the data may use, each with its class's id.
inline bool is_boxes(const FeatureSpec& feature) {
  return std::holds_alternative<BoxesFeature>(feature.kind);
}
bool has_boxes(const Job& job);

/// Of a class or boxes feature: 0 if it is left to the data, and has not been learnt.
std::uint32_t class_count(const FeatureSpec& feature);

/// What to call each class of a class or boxes feature; none if they are only numbered.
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

/// Leaves out what the survey learns, and the label maps that it learns from.
void forget_learnt(Job& job);

}  // namespace holdfast
