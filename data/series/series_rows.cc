#include "data/series/series_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/time_step.h"
#include "data/features/entries.h"
#include "data/features/learning.h"
#include "data/record_source.h"
#include "data/series/series_windows.h"

namespace holdfast {
namespace {

/// The job as it would be if each row were an example.
Job by_rows(Job job) {
  for (FeatureSpec& feature : job.features) {
    if (auto* number = std::get_if<NumberFeature>(&feature.kind)) {
      number->shape = {static_cast<std::int64_t>(values_per_row(feature))};
    }
  }
  return job;
}

/// Prepares one feature's values for one row at a time. `table` must outlive it.
class RowPacker {
 public:
  RowPacker(const SeriesTable& table, const Job& job, std::size_t column)
      : table_(table), feature_(by_rows(job).features[column]), keys_(keys_of(feature_)) {
    for (const FeatureSpec& earlier : std::span(job.features).first(column)) {
      first_key_ += keys_of(earlier).size();
    }
    if (is_calendar(feature_)) {
      feature_.learnt = {.names = table.date_orders(keys_.front().name).names()};
    }
    packer_ = checking_probabilities(job, feature_,
                                     make_packer(feature_, feature_.name == job.model.loss.weight));
  }

  std::optional<Flaw> pack(std::size_t row, Words& words) {
    table_.get(row, record_);
    return packer_->pack(std::span(record_.fields).subspan(first_key_, keys_.size()), words);
  }

  /// What is wrong with a row that has a flaw.
  std::string damage_at(std::size_t row) {
    Words unused;
    const std::string flaw = explain(pack(row, unused).value(), feature_, keys_);
    if (!table_.is_gap(row)) return printable(fmt::format("{}: {}", table_.place_of(row), flaw));
    return printable(fmt::format(
        R"({}: before it the row for {} is lacking, at steps of {} (data.window.step = "none" )"
        "passes over gaps), so {}",
        table_.place_of(row), table_.time_text(row), to_string(table_.step()), flaw));
  }

 private:
  const SeriesTable& table_;
  FeatureSpec feature_;
  std::vector<Key> keys_;
  std::size_t first_key_ = 0;
  std::unique_ptr<Packer> packer_;
  Record record_;
};

}  // namespace

void learn_from_rows(const SeriesTable& table, Job& job) {
  const std::vector<std::uint32_t> rows = training_rows(table, job);
  Job row_job = by_rows(job);
  for (FeatureSpec& feature : row_job.features) {
    if (!is_calendar(feature) || feature.learnt) continue;
    feature.learnt = {.names = table.date_orders(keys_of(feature).front().name).names()};
  }
  learn(
      rows.size(), [&](std::size_t number, Record& record) { table.get(rows[number], record); },
      row_job);
  for (std::size_t i = 0; i < job.features.size(); ++i) {
    job.features[i].learnt = std::move(row_job.features[i].learnt);
  }
  WindowSpec& window = job.data.window.value();
  if (window.order_by.empty() || window.learnt) return;
  window.learnt = {.step = table.step(),
                   .dates = table.date_orders(window.order_by.front()).names()};
}

PreparedRows::PreparedRows(const SeriesTable& table, const Job& job) {
  const WindowSpec& window = job.data.window.value();
  std::uint64_t earlier_words = 0;
  for (std::size_t column = 0; column < job.features.size(); ++column) {
    const FeatureSpec& feature = job.features[column];
    Track& track = tracks_.emplace_back();
    // Of the future, a passthrough gives the first row.
    const bool is_number = std::holds_alternative<NumberFeature>(feature.kind);
    track.count = is_number ? rows_read(window, feature.rows.value()) : 1;
    track.first = window.length - (feature.rows == WindowRows::future ? 0 : track.count);
    track.offsets.reserve(table.rows() + 1);
    RowPacker packer(table, job, column);
    for (std::uint32_t row = 0; row < table.rows(); ++row) {
      if (const std::optional<Flaw> flaw = packer.pack(row, track.words)) {
        track.words.resize(track.offsets.back());
        (skips(*flaw, feature) ? track.skipped : track.flawed).push_back(row);
      }
      require_room_for_series(table.key(),
                              (earlier_words + track.words.size() + row) * sizeof(float));
      track.offsets.push_back(static_cast<std::uint32_t>(track.words.size()));
    }
    track.words.shrink_to_fit();
    earlier_words += track.words.size() + track.offsets.size();
  }
}

std::span<const std::uint32_t> PreparedRows::Track::within(const std::vector<std::uint32_t>& rows,
                                                           std::size_t start) const {
  return {std::lower_bound(rows.begin(), rows.end(), start + first),
          std::lower_bound(rows.begin(), rows.end(), start + first + count)};
}

bool PreparedRows::is_skipped(std::size_t start) const {
  return std::ranges::any_of(
      tracks_, [&](const Track& track) { return !track.within(track.skipped, start).empty(); });
}

bool PreparedRows::is_whole(std::size_t start) const {
  return !is_skipped(start) && std::ranges::all_of(tracks_, [&](const Track& track) {
    return track.within(track.flawed, start).empty();
  });
}

std::string PreparedRows::flaw_of(const SeriesTable& table, const Job& job,
                                  std::size_t start) const {
  for (std::size_t column = 0; column < tracks_.size(); ++column) {
    const Track& track = tracks_[column];
    for (const auto* rows : {&track.flawed, &track.skipped}) {
      const std::span<const std::uint32_t> found = track.within(*rows, start);
      if (!found.empty()) return RowPacker(table, job, column).damage_at(found.front());
    }
  }
  return {};
}

void PreparedRows::write_entry(std::size_t start, Words& entry) const {
  entry.clear();
  put_number(entry, static_cast<std::uint32_t>(EntryKind::example));
  for (const Track& track : tracks_) {
    const std::size_t row = start + track.first;
    entry.insert(entry.end(), track.words.begin() + track.offsets[row],
                 track.words.begin() + track.offsets[row + track.count]);
  }
}

std::vector<std::string> PreparedRows::check(const SeriesTable& table, const Job& job,
                                             std::span<const std::uint32_t> starts) const {
  std::set<std::uint32_t> damaged;
  std::string first;
  for (const std::uint32_t start : starts) {
    // As in a record, one feature's reason to skip excuses what is wrong with the others.
    if (is_skipped(start)) continue;
    for (std::size_t column = 0; column < tracks_.size(); ++column) {
      for (const std::uint32_t row : tracks_[column].within(tracks_[column].flawed, start)) {
        damaged.insert(row);
        const bool is_too_many = table.damaged() + damaged.size() > job.data.max_bad_records;
        if (!is_too_many && !first.empty()) continue;
        first = RowPacker(table, job, column).damage_at(row);
        if (is_too_many) throw InputError(too_much_damage(job.data, first));
      }
    }
  }
  if (damaged.empty()) return {};
  return {fmt::format("windows with one of {} will be skipped, such as {}",
                      counted(damaged.size(), "damaged row"), first)};
}

}  // namespace holdfast
