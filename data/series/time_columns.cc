#include "data/series/time_columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/time_step.h"
#include "core/job/value.h"
#include "data/features/packer.h"
#include "data/formats/numbers.h"
#include "data/formats/table_layout.h"

namespace holdfast {
namespace {

namespace chrono = std::chrono;

/// As a double, since a float cannot tell one second from the next.
std::optional<double> number_in(std::string_view cell) {
  if (evident_mark(cell) != DecimalMark::comma) return parse_real(cell);
  std::string text(cell);
  std::ranges::replace(text, ',', '.');
  return cell.find('.') == std::string_view::npos ? parse_real(text) : std::nullopt;
}

std::optional<int> whole_in(std::string_view cell, int least, int most) {
  const std::optional<double> number = number_in(cell);
  if (!number || *number < least || *number > most || *number != std::round(*number)) {
    return std::nullopt;
  }
  return static_cast<int>(*number);
}

Moment moment_of(const Date& date) {
  const double fraction = date.instant - std::floor(date.instant);
  return {.instant = date.instant,
          .local = static_cast<double>(date.local.time_since_epoch().count()) + fraction};
}

bool is_midnight(const Moment& time) {
  return std::fmod(time.local, chrono::duration<double>(chrono::days(1)).count()) == 0;
}

/// The number that a cell holds, without decimals, or else its text.
std::string plain_text(std::string_view cell) {
  const std::optional<int> number = whole_in(cell, 0, 9999);
  return number ? fmt::format("{:02}", *number) : std::string(cell);
}

}  // namespace

TimeColumns::TimeColumns(const Cells& cells, const TimeStep& step) : times_(cells.rows) {
  const bool is_one = cells.names.size() == 1;
  Outcome misfit;
  if (is_one && step.unit == TimeStep::Unit::number) {
    misfit = read_numbers(cells, 0);
  } else if (!is_one) {
    misfit = read_parts(cells);
  } else {
    misfit =
        step.unit == TimeStep::Unit::none ? read_dates_or_numbers(cells, 0) : read_dates(cells, 0);
  }
  if (misfit && step.unit != TimeStep::Unit::none) {
    throw InputError(
        fmt::format("{} (data.window.step is {})", describe(cells, *misfit), to_string(step)));
  }
  if (misfit && is_one) throw InputError(describe(cells, *misfit));
  if (misfit) {
    rank_rows(cells);
    why_ranks_ = describe(cells, *misfit);
  }
  if (other_offset_) mixed_offsets_ = describe(cells, *other_offset_);
}

std::string TimeColumns::describe(const Cells& cells, const Misfit& misfit) {
  return printable(fmt::format("{}: {} (data.window.order_by) is {}, which {}",
                               cells.place(misfit.row), in_quotes(cells.names[misfit.column]),
                               in_quotes(cells.text(misfit.column, misfit.row)), misfit.complaint));
}

TimeColumns::Outcome TimeColumns::read_numbers(const Cells& cells, std::size_t column) {
  parts_ = {Part::number};
  for (std::size_t row = 0; row < cells.rows; ++row) {
    const std::optional<double> number = number_in(cells.text(column, row));
    if (!number) {
      return Misfit{column, row,
                    row == 0 ? "is not a number" : "is not a number, as those before it are"};
    }
    times_[row] = {.instant = *number, .local = *number};
  }
  return std::nullopt;
}

TimeColumns::Outcome TimeColumns::read_dates(const Cells& cells, std::size_t column) {
  // 202401 is a month only here, where a whole column shows it.
  const auto is_month = [&](std::size_t row) {
    const int number = whole_in(cells.text(column, row), 180'001, 219'912).value_or(0);
    return number % 100 >= 1 && number % 100 <= 12;
  };
  std::size_t months = 0;
  while (months < cells.rows && is_month(months)) ++months;
  const bool are_months = months == cells.rows;

  parts_ = {are_months ? Part::other : Part::date};
  const DateOrders orders = cells.date_orders(column);
  for (std::size_t row = 0; row < cells.rows; ++row) {
    const std::string_view cell = cells.text(column, row);
    std::variant<Date, std::string> date =
        are_months ? orders.read(fmt::format("{}01", cell.substr(0, 6))) : orders.read(cell);
    if (auto* complaint = std::get_if<std::string>(&date)) {
      return Misfit{column, row, std::move(*complaint)};
    }
    times_[row] = moment_of(std::get<Date>(date));
    note_offset(column, row, std::get<Date>(date).has_offset);
  }
  return std::nullopt;
}

TimeColumns::Outcome TimeColumns::read_dates_or_numbers(const Cells& cells, std::size_t column) {
  // Dates go first, since 01.2024 is a number too. Only a whole column can tell which it holds.
  const Outcome other_offset = other_offset_;
  const Outcome no_date = read_dates(cells, column);
  if (!no_date) return std::nullopt;
  other_offset_ = other_offset;
  const Outcome no_number = read_numbers(cells, column);
  return no_number && no_number->row <= no_date->row ? no_date : no_number;
}

TimeColumns::Outcome TimeColumns::read_year_and_month(const Cells& cells) {
  const bool are_quarters = loose_name(cells.names[1]) == "quarter";
  const bool has_days = cells.names.size() > 2;
  parts_ = {Part::year, are_quarters || !number_in(cells.text(1, 0)) ? Part::other : Part::month};
  if (has_days) parts_.push_back(Part::day);
  for (std::size_t row = 0; row < cells.rows; ++row) {
    const std::optional<int> year = whole_in(cells.text(0, row), 1000, 9999);
    if (!year) return Misfit{0, row, "is neither a date nor a year"};
    const bool lacks_letter = are_quarters && number_in(cells.text(1, row));
    const std::string month =
        fmt::format("{}-{}{}", *year, lacks_letter ? "Q" : "", plain_text(cells.text(1, row)));
    const std::variant<Date, std::string> date = DateOrders().read(
        has_days ? fmt::format("{}-{}", month, plain_text(cells.text(2, row))) : month);
    if (!std::holds_alternative<Date>(date)) {
      return may_be_date(month) ? Misfit{2, row, "is not a day of its month"}
                                : Misfit{1, row, "is not a month"};
    }
    times_[row] = moment_of(std::get<Date>(date));
  }
  return std::nullopt;
}

TimeColumns::Outcome TimeColumns::read_parts(const Cells& cells) {
  Outcome misfit =
      whole_in(cells.text(0, 0), 1000, 9999) ? read_year_and_month(cells) : read_dates(cells, 0);
  const auto timed = std::ranges::find_if_not(times_, is_midnight);
  if (!misfit && timed != times_.end()) {
    misfit = {0, static_cast<std::size_t>(timed - times_.begin()), "has a time of day already"};
  }
  for (const Part part : {Part::hour, Part::minute, Part::second}) {
    const std::size_t column = parts_.size();
    if (misfit || column == cells.names.size()) return misfit;
    if (part == Part::hour && !number_in(cells.text(column, 0))) {
      misfit = add_clock(cells, column);
      break;
    }
    misfit = add_clock_part(cells, column, part);
  }
  if (misfit || parts_.size() == cells.names.size()) return misfit;
  return Misfit{parts_.size(), 0, "follows a whole time"};
}

TimeColumns::Outcome TimeColumns::add_clock(const Cells& cells, std::size_t column) {
  parts_.push_back(Part::other);
  for (std::size_t row = 0; row < cells.rows; ++row) {
    const std::variant<Date, std::string> date =
        DateOrders().read(fmt::format("1970-01-01 {}", cells.text(column, row)));
    const Date* clock = std::get_if<Date>(&date);
    if (clock == nullptr) return Misfit{column, row, "is not a time of day"};
    times_[row].instant += clock->instant;
    times_[row].local += moment_of(*clock).local;
    note_offset(column, row, clock->has_offset);
  }
  return std::nullopt;
}

TimeColumns::Outcome TimeColumns::add_clock_part(const Cells& cells, std::size_t column,
                                                 Part part) {
  parts_.push_back(part);
  const bool is_hour = part == Part::hour;
  const int most = is_hour ? 24 : 59;
  const double seconds = std::pow(60, static_cast<int>(Part::second) - static_cast<int>(part));
  for (std::size_t row = 0; row < cells.rows; ++row) {
    const std::optional<int> count = whole_in(cells.text(column, row), 0, most);
    if (!count) return Misfit{column, row, fmt::format("is not a whole number from 0 to {}", most)};
    midnight_ends_day_ |= is_hour && *count == most;
    times_[row].instant += *count * seconds;
    times_[row].local += *count * seconds;
  }
  return std::nullopt;
}

void TimeColumns::rank_rows(const Cells& cells) {
  std::vector<double> ranks(cells.rows);
  std::vector<std::uint32_t> rows(cells.rows);
  std::iota(rows.begin(), rows.end(), 0);
  for (std::size_t column = 0; column < cells.names.size(); ++column) {
    if (const Outcome misfit = read_dates_or_numbers(cells, column)) {
      std::ranges::fill(times_, Moment());
      if (add_clock(cells, column)) throw InputError(describe(cells, *misfit));
    }
    const auto key = [&](std::uint32_t row) { return std::pair(ranks[row], times_[row].instant); };
    std::ranges::sort(rows, {}, key);
    std::vector<double> finer(cells.rows);
    for (std::size_t i = 1; i < rows.size(); ++i) {
      finer[rows[i]] = finer[rows[i - 1]] + (key(rows[i]) == key(rows[i - 1]) ? 0 : 1);
    }
    ranks = std::move(finer);
  }
  std::ranges::transform(ranks, times_.begin(), [](double rank) { return Moment{rank, rank}; });
  parts_.clear();
}

void TimeColumns::note_offset(std::size_t column, std::size_t row, bool has_offset) {
  if (row == 0) first_has_offset_ = has_offset;
  if (has_offset == first_has_offset_ || other_offset_) return;
  other_offset_ = {column, row,
                   fmt::format("has {} offset from UTC, unlike the first row, so their order is "
                               "unknown; give every time its offset, or none",
                               has_offset ? "an" : "no")};
}

bool TimeColumns::is_local_clock(const Moment& time) const {
  return are_dates() && !first_has_offset_ && !is_midnight(time);
}

chrono::local_days TimeColumns::day_at(const Moment& time) const {
  return chrono::floor<chrono::days>(clock_of(time) - chrono::seconds(midnight_ends_day_ ? 1 : 0));
}

std::optional<double> TimeColumns::number_at(std::size_t column, const Moment& time) const {
  if (!are_dates()) return time.instant;
  const chrono::year_month_day date(day_at(time));
  const chrono::hh_mm_ss clock(clock_of(time) - day_at(time));
  switch (parts_.at(column)) {
    case Part::year:
      return static_cast<int>(date.year());
    case Part::month:
      return static_cast<unsigned>(date.month());
    case Part::day:
      return static_cast<unsigned>(date.day());
    case Part::hour:
      return clock.hours().count();
    case Part::minute:
      return clock.minutes().count();
    case Part::second:
      return clock.seconds().count();
    default:
      return std::nullopt;
  }
}

std::optional<std::string> TimeColumns::date_at(const Moment& time) const {
  if (parts_.at(0) != Part::date) return std::nullopt;
  return iso_text(parts_.size() == 1 ? clock_of(time) : day_at(time));
}

}  // namespace holdfast
