#include "data/series/series_dataset.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/features/entries.h"
#include "data/lanes/permutation.h"
#include "data/patterns.h"
#include "data/series/series_rows.h"
#include "data/series/series_windows.h"

namespace holdfast {
namespace {

/// An epoch's windows are put in one order. In training they are dealt to the lanes like cards, and
/// otherwise each lane has a stretch of them. A cursor's `taken` counts those that its lane has
/// passed, whether or not they were whole.
class SeriesDataset final : public Dataset {
 public:
  SeriesDataset(Job job, Split split, PreparedRows rows, std::vector<std::uint32_t> starts)
      : job_(std::move(job)),
        in_stretches_(split == Split::eval),
        rows_(std::move(rows)),
        starts_(std::move(starts)),
        entries_(job_) {}

  Cursor read(const SliceRequest& request, Batch& batch) override {
    const Block share{.index = index_of(request.lane), .count = request.lanes};
    expect(share.index < share.count, "a request names one of its lanes");
    entries_.clear(batch);
    Cursor at = request.from;
    if (at.dry) return at;
    const std::uint64_t size = starts_.size();
    const std::uint64_t first = in_stretches_ ? share.begin(size) : share.index;
    const std::uint64_t end = in_stretches_ ? share.end(size) : size;
    const std::uint64_t stride = in_stretches_ ? 1 : share.count;
    const bool shuffles =
        in_stretches_ ? share.count > 1 && samples_evaluation(job_, size) : job_.data.shuffle;
    const Permutation order(size, in_stretches_
                                      ? kEvaluationOrder
                                      : RandomKey(job_.seed).with("shuffle").with(at.epoch));

    for (; first + (at.taken * stride) < end; ++at.taken) {
      const std::uint64_t place = first + (at.taken * stride);
      const std::uint32_t start = starts_[shuffles ? order.at(place) : place];
      if (!rows_.is_whole(start)) {
        // Damage was counted by the row when the table was read, so it is not counted again.
        batch.gaps.push_back(static_cast<std::uint32_t>(batch.size));
        ++batch.omitted.missing;
        continue;
      }
      if (batch.size == request.examples) return at;
      rows_.write_entry(start, entry_);
      entries_.open(entry_.data(), false);
      entries_.append(batch);
    }
    at.dry = true;
    return at;
  }

 private:
  Job job_;
  bool in_stretches_;
  PreparedRows rows_;
  std::vector<std::uint32_t> starts_;
  EntryReader entries_;
  Words entry_;
};

/// All that is worth a warning. Throws InputError for too much damage.
std::vector<std::string> check(const SeriesTable& table, const Job& job, const PreparedRows& rows,
                               const WindowChoice& windows) {
  std::vector<std::string> warnings = table.warnings();
  std::ranges::copy(windows.warnings, std::back_inserter(warnings));
  std::ranges::move(rows.check(table, job, windows.starts), std::back_inserter(warnings));
  return warnings;
}

}  // namespace

std::unique_ptr<Dataset> open_series_dataset(const Job& job, Split split) {
  const std::unique_ptr<Files> files = make_files();
  const Listing listing = decode_listing(*source_of(job.data, split).listing);
  const CheckedFiles checked(*files, known_contents(listing));
  const SeriesTable table(checked, job, key_of(job.data, split), listing);
  return std::make_unique<SeriesDataset>(job, split, PreparedRows(table, job),
                                         windows_of_split(table, job, split).starts);
}

Verdicts survey_series(const Files& files, Job& job, Split split, const Listing& listing) {
  const SeriesTable table(files, job, key_of(job.data, split), listing);
  const WindowChoice windows = windows_of_split(table, job, split);
  if (split == Split::train) learn_from_rows(table, job);
  const PreparedRows rows(table, job);

  Verdicts verdicts;
  verdicts.warnings = check(table, job, rows, windows);
  verdicts.format = fmt::format("{}, {} in {} series", table.format(), counted(table.rows(), "row"),
                                with_commas(table.series().size()));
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

std::unique_ptr<Dataset> open_forecasts(const Job& job, const Log& warn) {
  const std::unique_ptr<Files> files = make_files();
  const std::string key = key_of(job.data, Split::eval);
  if (!job.data.eval.by_feature.empty()) {
    throw InputError("data.window needs files that hold every feature, not a file for each");
  }
  Matches matches = find_files(*files, key, job.data.eval, job.data.file_order);
  if (!matches.problems.empty()) throw InputError(matches.problems.front());
  const Listing listing{.files = std::move(matches.files)};
  const SeriesTable table(*files, job, key, listing);
  WindowChoice windows = last_windows(table, job);
  PreparedRows rows(table, job);

  for (const std::string& warning : check(table, job, rows, windows)) warn(warning);
  std::erase_if(windows.starts, [&](std::uint32_t start) {
    if (rows.is_whole(start)) return false;
    const Series& series = *std::ranges::upper_bound(table.series(), start, {}, &Series::end);
    warn(table.name_of(series) + " gets no forecast: its last rows lack a value");
    return true;
  });
  if (windows.starts.empty()) throw InputError("there is no series to forecast");
  return std::make_unique<SeriesDataset>(job, Split::eval, std::move(rows),
                                         std::move(windows.starts));
}

}  // namespace holdfast
