#pragma once

#include <memory>

#include "core/base/log.h"
#include "data/checks/sample_check.h"
#include "data/dataset.h"
#include "data/lanes/indexed_dataset.h"
#include "data/listing.h"
#include "data/series/series_table.h"

// The examples of a job with `data.window`. Each function reads all of the files, and throws
// InputError for what is wrong with them.

namespace holdfast {

/// The split's windows, in the order of the series and of time.
std::unique_ptr<IndexedEntries> index_windows(const Job& job, Split split, const Listing& listing);

/// Checks every window of the split. From training data it first learns what the features lack.
Verdicts survey_series(const Files& files, Job& job, Split split, const Listing& listing);

/// Examples from `data.eval`, which needs no survey: of each series, the window that ends with its
/// last row, or `of_every_window`. `warn` is told of those that give no example.
std::unique_ptr<Dataset> open_forecasts(const Job& job, const Log& warn,
                                        bool of_every_window = false);
/// The same for a table that has been read.
std::unique_ptr<Dataset> open_forecasts(const SeriesTable& table, const Job& job, const Log& warn,
                                        bool of_every_window = false);

}  // namespace holdfast
