#include "data/series/series_windows.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/error.h"
#include "core/base/random.h"
#include "core/base/text.h"

namespace holdfast {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

std::size_t span_of(const WindowSpec& window) {
  return std::size_t{window.length} + window.horizon;
}

template <class Visit>
void for_each_window(const SeriesTable& table, const Series& series, const WindowSpec& window,
                     const Visit& visit) {
  for (std::size_t start = series.begin; start + span_of(window) <= series.end;
       start += window.stride) {
    if (!table.is_gap(start, span_of(window))) visit(start);
  }
}

/// The time at which the future of the first of the last `fraction` of all windows begins.
double time_of_last(const SeriesTable& table, const WindowSpec& window, double fraction) {
  std::vector<double> times;
  for (const Series& series : table.series()) {
    for_each_window(table, series, window,
                    [&](std::size_t start) { times.push_back(table.time(start + window.length)); });
  }
  const auto held = std::llround(static_cast<double>(times.size()) * fraction);
  if (held == 0) return kNever;
  std::ranges::nth_element(times, times.end() - held);
  return *(times.end() - held);
}

/// A series is held out if this number in [0, 1) is below the fraction. It leaves out the seed, so
/// that runs with different seeds can be compared.
double holdout_draw(const Series& series, const WindowSpec& window, const Holdout& holdout) {
  RandomKey key(0);
  for (std::size_t i = 0; i < series.cells.size(); ++i) {
    if (std::ranges::count(holdout.keys, window.group_by[i]) > 0) key = key.with(series.cells[i]);
  }
  return key.uniform(0);
}

/// For each series, the time from which on its rows are set aside for evaluation.
std::vector<double> holdout_times(const SeriesTable& table, const DataSpec& data) {
  std::vector<double> times(table.series().size(), kNever);
  if (!is_held_out(data)) return times;
  if (data.holdout->by == Holdout::By::last) {
    std::ranges::fill(times, time_of_last(table, *data.window, data.holdout->fraction));
    return times;
  }
  for (std::size_t i = 0; i < times.size(); ++i) {
    if (holdout_draw(table.series()[i], *data.window, *data.holdout) < data.holdout->fraction) {
      times[i] = -kNever;
    }
  }
  return times;
}

/// Throws InputError if all the series have fewer than `rows`, and otherwise names some that do.
std::vector<std::string> check_lengths(const SeriesTable& table, const WindowSpec& window,
                                       std::size_t rows) {
  constexpr std::size_t kShown = 3;
  const std::string needed = fmt::format("the {} of data.window's length{}", counted(rows, "row"),
                                         rows > window.length ? " and horizon" : "");
  const Series& longest = *std::ranges::max_element(table.series(), {}, &Series::size);
  if (longest.size() < rows) {
    throw InputError(fmt::format("{}: {} has {}, fewer than {}{}", table.key(),
                                 table.name_of(longest), counted(longest.size(), "row"), needed,
                                 table.series().size() > 1 ? ", and no other is longer" : ""));
  }
  std::size_t count = 0;
  std::vector<std::string> shown;
  for (const Series& series : table.series()) {
    if (series.size() >= rows || ++count > kShown) continue;
    shown.push_back(fmt::format("{} has {}", table.name_of(series), series.size()));
  }
  if (count == 0) return {};
  return {fmt::format("{}: left out {} of {} series for having fewer than {}: {}{}", table.key(),
                      with_commas(count), with_commas(table.series().size()), needed,
                      fmt::join(shown, ", "), count > kShown ? ", ..." : "")};
}

}  // namespace

WindowChoice windows_of_split(const SeriesTable& table, const Job& job, Split split) {
  const WindowSpec& window = job.data.window.value();
  WindowChoice choice{.warnings = check_lengths(table, window, span_of(window))};
  const bool wants_held = split == Split::eval && is_held_out(job.data);
  const std::vector<double> cuts = holdout_times(table, job.data);
  for (std::size_t i = 0; i < cuts.size(); ++i) {
    for_each_window(table, table.series()[i], window, [&](std::size_t start) {
      const bool is_wanted = wants_held ? table.time(start + window.length) >= cuts[i]
                                        : table.time(start + span_of(window) - 1) < cuts[i];
      if (is_wanted) choice.starts.push_back(static_cast<std::uint32_t>(start));
    });
  }
  if (!choice.starts.empty()) return choice;
  throw InputError(wants_held
                       ? "data.holdout sets no window aside; raise its fraction"
                       : "data.train has no window outside data.holdout; lower its fraction");
}

std::vector<std::uint32_t> training_rows(const SeriesTable& table, const Job& job) {
  const std::vector<double> cuts = holdout_times(table, job.data);
  std::vector<std::uint32_t> rows;
  for (std::size_t i = 0; i < cuts.size(); ++i) {
    const Series& series = table.series()[i];
    for (std::size_t row = series.begin; row < series.end && table.time(row) < cuts[i]; ++row) {
      rows.push_back(static_cast<std::uint32_t>(row));
    }
  }
  return rows;
}

std::optional<std::size_t> first_held_row(const SeriesTable& table, const Job& job) {
  if (!is_held_out(job.data) || job.data.holdout->by != Holdout::By::last) return std::nullopt;
  const double cut = holdout_times(table, job.data).front();
  for (std::size_t row = 0; row < table.rows(); ++row) {
    if (table.time(row) == cut) return row;
  }
  return std::nullopt;
}

bool reads_future(const Job& job) {
  return std::ranges::count(job.features, std::optional(WindowRows::future), &FeatureSpec::rows) >
         0;
}

WindowChoice last_windows(const SeriesTable& table, const Job& job) {
  const WindowSpec& window = job.data.window.value();
  const std::size_t rows = reads_future(job) ? span_of(window) : window.length;
  WindowChoice choice{.warnings = check_lengths(table, window, rows)};
  for (const Series& series : table.series()) {
    if (series.size() >= rows)
      choice.starts.push_back(static_cast<std::uint32_t>(series.end - rows));
  }
  return choice;
}

WindowChoice every_window(const SeriesTable& table, const Job& job) {
  const WindowSpec& window = job.data.window.value();
  WindowChoice choice{.warnings = check_lengths(table, window, span_of(window))};
  for (const Series& series : table.series()) {
    for_each_window(table, series, window, [&](std::size_t start) {
      if (table.is_gap(start + window.length)) return;
      choice.starts.push_back(static_cast<std::uint32_t>(start));
    });
  }
  return choice;
}

}  // namespace holdfast
