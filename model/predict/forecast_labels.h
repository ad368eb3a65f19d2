#pragma once

#include <limits>
#include <string_view>

#include "core/job/job.h"

namespace holdfast {

/// What is asked of a model with `data.window`.
struct ForecastOptions {
  /// Forecasts every window of the data, instead of the time after each series' end.
  bool every_window = false;
  /// Also gives what the target turned out to be. Only with `every_window`.
  bool actual = false;
};

inline constexpr std::string_view kActualName = "actual";
/// What the feature of the actual numbers holds where they are missing, since it cannot hold NaN.
inline constexpr float kNoActual = std::numeric_limits<float>::lowest();

/// Adds features that say which series and time a forecast is for, and as the very last one the
/// actual values. The columns that the weights know stay where they are. Throws InputError for
/// options that do not apply to the job.
Job with_forecast_labels(Job job, const ForecastOptions& options);

}  // namespace holdfast
