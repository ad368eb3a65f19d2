#include "data/series/series_dataset.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/time_step.h"
#include "data/features/entries.h"
#include "data/patterns.h"
#include "data/series/series_rows.h"
#include "data/series/series_windows.h"

namespace holdfast {
namespace {

class IndexedWindows final : public IndexedEntries {
 public:
  IndexedWindows(PreparedRows rows, std::vector<std::uint32_t> starts)
      : rows_(std::move(rows)), starts_(std::move(starts)) {}

  std::uint64_t size() const override { return starts_.size(); }
  void write(std::uint64_t number, Words& entry) override {
    if (rows_.is_whole(starts_[number])) return rows_.write_entry(starts_[number], entry);
    // Damage was counted by the row when the table was read, so it is not counted again.
    entry.clear();
    put_number(entry, static_cast<std::uint32_t>(EntryKind::missing));
  }
  bool may_be_omitted(std::uint64_t number) const override {
    return !rows_.is_whole(starts_[number]);
  }

 private:
  PreparedRows rows_;
  std::vector<std::uint32_t> starts_;
};

/// Returns the warnings about the table and its windows. Throws InputError for too much damage.
std::vector<std::string> check(const SeriesTable& table, const Job& job, const PreparedRows& rows,
                               const WindowChoice& windows) {
  std::vector<std::string> warnings = table.warnings();
  std::ranges::copy(windows.warnings, std::back_inserter(warnings));
  std::ranges::move(rows.check(table, job, windows.starts), std::back_inserter(warnings));
  return warnings;
}

}  // namespace

std::unique_ptr<IndexedEntries> index_windows(const Job& job, Split split, const Listing& listing) {
  const std::unique_ptr<Files> files = make_files();
  const CheckedFiles checked(*files, known_contents(listing));
  const SeriesTable table(checked, job, key_of(job.data, split), listing);
  return std::make_unique<IndexedWindows>(PreparedRows(table, job),
                                          windows_of_split(table, job, split).starts);
}

Verdicts survey_series(const Files& files, Job& job, Split split, const Listing& listing) {
  const SeriesTable table(files, job, key_of(job.data, split), listing);
  const WindowChoice windows = windows_of_split(table, job, split);
  if (split == Split::train) learn_from_rows(table, job);
  const PreparedRows rows(table, job);

  Verdicts verdicts;
  verdicts.warnings = check(table, job, rows, windows);
  verdicts.format =
      fmt::format("{}, {} in {} series", table.format(), counted(table.rows_read(), "row"),
                  with_commas(table.series().size()));
  if (table.step().unit != TimeStep::Unit::none) {
    verdicts.format += ", at steps of " + to_string(table.step());
  }
  if (const auto held = first_held_row(table, job);
      held && !job.data.window.value().order_by.empty()) {
    verdicts.format += printable(", held out from " + table.time_text(*held));
  }
  verdicts.examples = static_cast<std::uint64_t>(std::ranges::count_if(
      windows.starts, [&](std::uint32_t start) { return rows.is_whole(start); }));
  if (verdicts.examples == windows.starts.size()) return verdicts;
  const std::string skipped =
      fmt::format("{} of {} in {} will be skipped for a missing or damaged value",
                  with_commas(windows.starts.size() - verdicts.examples),
                  counted(windows.starts.size(), "window"),
                  split == Split::eval && is_held_out(job.data) ? "data.holdout" : table.key());
  if (verdicts.examples == 0) throw InputError("there is no example to use: " + skipped);
  verdicts.warnings.push_back(skipped);
  return verdicts;
}

std::unique_ptr<Dataset> open_forecasts(const Job& job, const Log& warn, bool of_every_window) {
  const std::unique_ptr<Files> files = make_files();
  const std::string key = key_of(job.data, Split::eval);
  if (!job.data.eval.by_feature.empty()) {
    throw InputError("data.window needs files that hold every feature, not a file for each");
  }
  Matches matches = find_files(*files, key, job.data.eval, job.data);
  if (!matches.problems.empty()) throw InputError(matches.problems.front());
  for (const std::string& warning : matches.warnings) warn(warning);
  const Listing listing{.files = std::move(matches.files)};
  return open_forecasts(SeriesTable(*files, job, key, listing), job, warn, of_every_window);
}

std::unique_ptr<Dataset> open_forecasts(const SeriesTable& table, const Job& job, const Log& warn,
                                        bool of_every_window) {
  WindowChoice windows = of_every_window ? every_window(table, job) : last_windows(table, job);
  PreparedRows rows(table, job);

  for (const std::string& warning : check(table, job, rows, windows)) warn(warning);
  const std::size_t skipped = std::erase_if(windows.starts, [&](std::uint32_t start) {
    if (rows.is_whole(start)) return false;
    if (of_every_window) return true;
    const Series& series = *std::ranges::upper_bound(table.series(), start, {}, &Series::end);
    warn(table.name_of(series) + " gets no forecast: its last rows lack a value");
    return true;
  });
  if (of_every_window && skipped > 0) {
    warn(fmt::format("there is no forecast for {}, for a missing or damaged value",
                     counted(skipped, "window")));
  }
  if (windows.starts.empty()) throw InputError("there is no series to forecast");
  return open_indexed_dataset(
      job, Split::eval,
      std::make_unique<IndexedWindows>(std::move(rows), std::move(windows.starts)));
}

}  // namespace holdfast
