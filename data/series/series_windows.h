#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/series/series_table.h"

// Which windows of a table are for training, for evaluation and for forecasts. A window is known by
// its first row. Rows that have all been added for a gap make no window.

namespace holdfast {

struct WindowChoice {
  /// Each window's first row, in rising order.
  std::vector<std::uint32_t> starts;
  /// The warnings name series that are too short.
  std::vector<std::string> warnings;
};

/// A holdout of the last windows cuts all series at one time: no training window has a row from
/// then on, and each evaluated window's future lies wholly there. Throws InputError if the split
/// gets no window.
WindowChoice windows_of_split(const SeriesTable& table, const Job& job, Split split);

/// The rows that statistics may be learnt from: all but those that a holdout sets aside.
std::vector<std::uint32_t> training_rows(const SeriesTable& table, const Job& job);

/// A row at the time where a holdout of the last windows begins, if the job has such a holdout.
std::optional<std::size_t> first_held_row(const SeriesTable& table, const Job& job);

/// Whether a forecast needs rows for its horizon too, since one of these features reads them.
bool reads_future(const Job& job);

/// The last window of each series. Its horizon lies beyond the rows, unless the job `reads_future`.
/// Throws InputError if there is none.
WindowChoice last_windows(const SeriesTable& table, const Job& job);

/// The windows whose future begins with a row that was read. Throws InputError if no series is long
/// enough for one.
WindowChoice every_window(const SeriesTable& table, const Job& job);

}  // namespace holdfast
