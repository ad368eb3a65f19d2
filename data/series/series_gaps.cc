// The part of SeriesTable that finds the step of time, and adds the rows that are lacking.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/time_step.h"
#include "data/formats/table_layout.h"
#include "data/series/series_table.h"

namespace holdfast {
namespace {

/// How many of a gap's rows are added: those that a window shares with a row on either side, and as
/// many more as keep later windows at their stride.
std::uint64_t rows_to_add(double lacking, const WindowSpec& window) {
  const double shared = 2 * (static_cast<double>(window.length) + window.horizon - 1);
  return static_cast<std::uint64_t>(
      lacking <= shared ? lacking : shared + std::fmod(lacking - shared, window.stride));
}

std::optional<std::size_t> place_among(std::span<const std::string> columns,
                                       const std::string& key) {
  const auto found = std::ranges::find(columns, loose_name(key), loose_name);
  if (found == columns.end()) return std::nullopt;
  return found - columns.begin();
}

void set_number(double number, Field& field) {
  constexpr double kLargestExact = 0x1p53;
  if (number == std::round(number) && std::abs(number) < kLargestExact) {
    field.type = Field::Type::integers;
    field.integers.push_back(std::llround(number));
  } else {
    field.type = Field::Type::floats;
    field.floats.push_back(static_cast<float>(number));
  }
}

void set_text(std::string_view text, Field& field) {
  field.type = Field::Type::texts;
  field.texts.push_back(text);
}

}  // namespace

bool SeriesTable::is_gap(std::size_t row, std::size_t count) const {
  // Added rows are numbered in the order of time, and other rows take none of their numbers.
  return order_[row] >= rows_read_ && order_[row + count - 1] == order_[row] + count - 1;
}

void SeriesTable::find_step(const TimeColumns& columns) {
  std::string reason = columns.why_ranks();
  if (reason.empty()) {
    std::vector<Moment> times;
    times.reserve(order_.size());
    for (const std::uint32_t row : order_) times.push_back(columns.times()[row]);
    std::vector<RisingTimes> each;
    each.reserve(series_.size());
    for (const Series& series : series_) each.emplace_back(&times[series.begin], series.size());
    step_ = usual_step(each, columns.are_dates());
    reason = find_misstep(columns);
  }
  if (reason.empty()) return;
  step_ = {};
  warnings_.push_back(reason +
                      R"(. So windows count rows, and pass over any gap; data.window.step )"
                      R"(= "none" says that this is meant)");
}

std::string SeriesTable::find_misstep(const TimeColumns& columns) const {
  if (step_.unit == TimeStep::Unit::none) return {};
  const auto at = [&](std::size_t row) { return columns.times()[order_[row]]; };
  for (const Series& series : series_) {
    for (std::size_t row = series.begin; row < series.end; ++row) {
      const bool is_off = is_day_off(at(row), step_);
      if (!is_off && (row == series.begin || steps_between(at(row - 1), at(row), step_))) continue;
      return printable(fmt::format("{}: {} has {}{}, which does not fit steps of {}", place_of(row),
                                   name_of(series), time_text(row),
                                   is_off ? "" : " after " + time_text(row - 1), to_string(step_)));
    }
  }
  return {};
}

std::vector<SeriesTable::KeyInGap> SeriesTable::keys_in_gaps() const {
  std::vector<KeyInGap> keys;
  for (const FeatureSpec& feature : job_.features) {
    for (const Key& key : keys_of(feature)) {
      keys.push_back({.names_series = place_among(window_.group_by, key.name).has_value()});
      if (!std::holds_alternative<NumberFeature>(feature.kind)) continue;
      keys.back().time_column = place_among(window_.order_by, key.name);
    }
  }
  return keys;
}

void SeriesTable::fill_gaps(const TimeColumns& columns) {
  const std::vector<KeyInGap> keys = keys_in_gaps();
  std::vector<std::uint32_t> filled;
  filled.reserve(order_.size());
  double all_lacking = 0;
  std::string first_gap;
  for (Series& series : series_) {
    const std::size_t begin = filled.size();
    filled.push_back(order_[series.begin]);
    for (std::size_t row = series.begin + 1; row < series.end; ++row) {
      const Moment& before = columns.times()[order_[row - 1]];
      const Moment& after = columns.times()[order_[row]];
      const double lacking = steps_between(before, after, step_).value() - 1;
      if (lacking > 0 && all_lacking == 0) {
        first_gap = fmt::format("between {} and {} in {}", time_text(row - 1), time_text(row),
                                name_of(series));
      }
      all_lacking += lacking;
      const std::uint64_t count = rows_to_add(lacking, window_);
      if (added_times_.size() + count > most_added_rows_) {
        throw InputError(
            printable(fmt::format("{} lacks more than {} at steps of {}, as {}", key_,
                                  counted(most_added_rows_, "row"), to_string(step_), first_gap)));
      }
      for (std::uint64_t i = 0; i < count; ++i) {
        filled.push_back(static_cast<std::uint32_t>(origins_.size()));
        add_row(2 * i < count ? moved(before, static_cast<double>(i + 1), step_)
                              : moved(after, -static_cast<double>(count - i), step_),
                row, columns, keys);
      }
      filled.push_back(order_[row]);
    }
    series.begin = begin;
    series.end = filled.size();
  }
  order_ = std::move(filled);
  if (all_lacking == 0) return;
  warnings_.push_back(printable(
      fmt::format("{} lacks {} at steps of {}, as {}; their values count as missing", key_,
                  counted(static_cast<std::uint64_t>(std::min(all_lacking, 1e18)), "row"),
                  to_string(step_), first_gap)));
}

void SeriesTable::add_row(const Moment& time, std::size_t next, const TimeColumns& columns,
                          std::span<const KeyInGap> keys) {
  Record record;
  get(next, record);
  record.fields.resize(keys_.size());
  std::optional<std::string> date;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    Field& field = record.fields[i];
    if (!keys[i].names_series) field.clear();
    const std::optional<std::size_t> column = keys[i].time_column;
    if (!column) continue;
    if (keys_[i].use == Key::Use::number) {
      if (const auto number = columns.number_at(*column, time)) set_number(*number, field);
    } else if (*column == 0) {
      if (!date) date = columns.date_at(time);
      if (date) set_text(*date, field);
    }
  }
  append(record);
  origins_.push_back(origins_[order_[next]]);
  times_.push_back(time.instant);
  added_times_.push_back(time.local);
}

}  // namespace holdfast
