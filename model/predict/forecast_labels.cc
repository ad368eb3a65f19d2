#include "model/predict/forecast_labels.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/job/features.h"

namespace holdfast {
namespace {

void pass_through(const std::string& column, const std::string& name, WindowRows rows, Job& job) {
  const bool is_there = std::ranges::any_of(job.features, [&](const FeatureSpec& feature) {
    return std::holds_alternative<PassthroughFeature>(feature.kind) && feature.name == name &&
           name == column && feature.from.empty() && feature.rows == rows;
  });
  if (is_there) return;
  job.features.push_back(
      {.name = name, .kind = PassthroughFeature{}, .from = {column}, .rows = rows});
}

/// Reads the target's columns as they are, and never costs a window.
FeatureSpec actual_of(const Job& job) {
  const auto target = std::ranges::find(job.features, job.model.loss.target, &FeatureSpec::name);
  if (target == job.features.end()) {
    throw InputError("there are no actual values, since the loss's target is not a feature");
  }
  FeatureSpec actual{.name = std::string(kActualName),
                     .kind = PassthroughFeature{},
                     .from = target->from.empty() ? std::vector{target->name} : target->from,
                     .rows = target->rows};
  const auto* number = std::get_if<NumberFeature>(&target->kind);
  if (number != nullptr && !is_calendar(*target)) {
    actual.kind = NumberFeature{.shape = number->shape};
    actual.on_missing = {.action = OnMissing::Action::fill, .value = kNoActual};
  }
  return actual;
}

}  // namespace

Job with_forecast_labels(Job job, const ForecastOptions& options) {
  if (options.actual && !options.every_window) {
    throw InputError("actual values are known only when every window is forecast");
  }
  if (!job.data.window) {
    if (options.every_window) throw InputError("the model has no data.window, and so no windows");
    return job;
  }
  const WindowSpec& window = *job.data.window;
  for (const std::string& column : window.group_by) {
    pass_through(column, column, WindowRows::last, job);
  }
  for (const std::string& column : window.order_by) {
    if (options.every_window) {
      pass_through(column, column, WindowRows::future, job);
    } else {
      pass_through(column, window.order_by.size() == 1 ? "after" : "after_" + column,
                   WindowRows::last, job);
    }
  }
  if (options.actual) job.features.push_back(actual_of(job));
  return job;
}

}  // namespace holdfast
