#include "core/job/features.h"

#include <algorithm>
#include <ranges>

namespace holdfast {

bool has_boxes(const Job& job) { return std::ranges::any_of(job.features, is_boxes); }

std::uint32_t class_count(const FeatureSpec& feature) {
  if (const auto* boxes = std::get_if<BoxesFeature>(&feature.kind)) return boxes->count;
  const std::uint32_t count = std::get<ClassFeature>(feature.kind).count;
  return count == 0 && feature.learnt ? static_cast<std::uint32_t>(feature.learnt->names.size())
                                      : count;
}

std::vector<std::string> class_names(const FeatureSpec& feature) {
  if (const auto* boxes = std::get_if<BoxesFeature>(&feature.kind)) {
    if (!feature.learnt) return boxes->names;
    return {feature.learnt->names.begin(), feature.learnt->names.begin() + boxes->count};
  }
  const auto& classes = std::get<ClassFeature>(feature.kind);
  std::vector<std::string> names = feature.learnt ? feature.learnt->names : classes.names;
  if (names.empty() && classes.values.empty()) return names;
  while (names.size() < class_count(feature)) names.push_back(std::to_string(names.size()));
  // Of several spellings, the first in alphabetical order stays.
  for (const auto& [spelling, number] : std::views::reverse(classes.values))
    names[number] = spelling;
  return names;
}

std::size_t field_count(const FeatureSpec& feature) {
  return std::max<std::size_t>(feature.from.size(), 1);  // A cross has no `from`.
}

std::vector<IdSource> id_sources(const FeatureSpec& feature) {
  const auto& ids = std::get<IdFeature>(feature.kind);
  if (!ids.cross.empty()) return ids.parts;
  std::vector<IdSource> sources;
  for (std::size_t field = 0; field < field_count(feature); ++field) {
    const std::string& key = feature.from.empty() ? feature.name : feature.from[field];
    sources.push_back({.key = key,
                       .boundaries = ids.boundaries,
                       .separator = ids.separator,
                       .weights = ids.weights.empty() ? "" : ids.weights[field],
                       .space = ids.space.empty() ? key : ids.space});
  }
  return sources;
}

bool is_calendar(const FeatureSpec& feature) {
  const auto* number = std::get_if<NumberFeature>(&feature.kind);
  return number != nullptr && !number->calendar.empty();
}

std::size_t values_per_row(const FeatureSpec& feature) {
  return is_calendar(feature) ? 2 * std::get<NumberFeature>(feature.kind).calendar.size()
                              : std::max<std::size_t>(feature.from.size(), 1);
}

std::uint32_t rows_read(const WindowSpec& window, WindowRows rows) {
  if (rows == WindowRows::last) return 1;
  return rows == WindowRows::past ? window.length : window.horizon;
}

void forget_learnt(Job& job) {
  job.data.table.learnt_decimals.clear();
  if (job.data.window) job.data.window->learnt.reset();
  for (FeatureSpec& feature : job.features) {
    feature.learnt.reset();
    if (auto* boxes = std::get_if<BoxesFeature>(&feature.kind)) boxes->label_map.clear();
  }
}

}  // namespace holdfast
