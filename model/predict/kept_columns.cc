#include "model/predict/kept_columns.h"

#include <algorithm>

namespace holdfast {

Job with_kept_columns(Job job, std::span<const std::string> columns) {
  for (const std::string& column : columns) {
    const auto namesakes = std::ranges::equal_range(job.features, column, {}, &FeatureSpec::name);
    const bool is_kept = std::ranges::any_of(namesakes, [](const FeatureSpec& feature) {
      return std::holds_alternative<PassthroughFeature>(feature.kind);
    });
    if (is_kept) continue;
    FeatureSpec kept{.name = column, .kind = PassthroughFeature{}};
    if (job.data.window) kept.rows = WindowRows::last;
    job.features.insert(namesakes.end(), std::move(kept));
  }
  return job;
}

}  // namespace holdfast
