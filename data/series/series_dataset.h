#pragma once

#include <memory>

#include "core/base/log.h"
#include "data/dataset.h"
#include "data/listing.h"
#include "data/sample_check.h"

// The examples of a job with `data.window`. Each of these reads all of the files, and throws
// InputError for what is wrong with them.

namespace holdfast {

/// As `open_dataset`.
std::unique_ptr<Dataset> open_series_dataset(const Job& job, Split split);

/// Checks every window of the split. From training data it first learns what the features lack.
Verdicts survey_series(const Files& files, Job& job, Split split, const Listing& listing);

/// One example for each series of `data.eval`, which needs no survey: the window that ends with its
/// last row. `warn` is told of the series that give none.
std::unique_ptr<Dataset> open_forecasts(const Job& job, const Log& warn);

}  // namespace holdfast
