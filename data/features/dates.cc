#include "data/features/dates.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

namespace holdfast {
namespace {

namespace chrono = std::chrono;

constexpr std::size_t kDayFirst = 0;
constexpr std::size_t kMonthFirst = 1;
constexpr std::size_t kYearFirst = 2;
constexpr std::size_t kOrders = 3;
constexpr std::array<std::string_view, kOrders> kOrderNames{"day_first", "month_first",
                                                            "year_first"};
constexpr std::array<std::string_view, 12> kMonths{"january",   "february", "march",    "april",
                                                   "may",       "june",     "july",     "august",
                                                   "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays{"monday", "tuesday",  "wednesday", "thursday",
                                                    "friday", "saturday", "sunday"};

/// What a text means in each order, if anything.
using Readings = std::array<std::optional<Date>, kOrders>;

/// A number in a date, or a month that was given by its name.
struct Part {
  std::int64_t value = 0;
  /// 0 for a name.
  std::size_t digits = 0;
};

struct TimeOfDay {
  chrono::seconds since_midnight{};
  double fraction = 0;
  chrono::seconds offset{};
};

/// Takes pieces from the front of a text, in either case. A call that fails takes nothing.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool is_done() const { return rest_.empty(); }
  void skip(std::string_view letters) {
    while (!is_done() && std::ranges::count(letters, rest_.front()) > 0) rest_.remove_prefix(1);
  }

  /// `word` is in lower case.
  bool take(std::string_view word) {
    const bool is_next =
        std::ranges::equal(word, rest_.substr(0, word.size()), [](char wanted, char found) {
          return (found >= 'A' && found <= 'Z' ? found - 'A' + 'a' : found) == wanted;
        });
    if (is_next) rest_.remove_prefix(word.size());
    return is_next;
  }

  /// Its place among `names`, from 1, whether it is spelt out or shortened.
  std::optional<Part> take_name(std::span<const std::string_view> names) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (take(names[i]) || take(names[i].substr(0, 4)) || take(names[i].substr(0, 3))) {
        return Part{.value = static_cast<std::int64_t>(i) + 1};
      }
    }
    return std::nullopt;
  }

  std::size_t digits_ahead() const {
    const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
    return static_cast<std::size_t>(std::ranges::find_if_not(rest_, is_digit) - rest_.begin());
  }

  std::optional<Part> take_number(std::size_t most_digits) {
    Part part{.digits = std::min(digits_ahead(), most_digits)};
    if (part.digits == 0) return std::nullopt;
    std::from_chars(rest_.begin(), rest_.begin() + part.digits, part.value);
    rest_.remove_prefix(part.digits);
    return part;
  }

  /// What follows a decimal mark, if there is one.
  double take_fraction() {
    if (!take(".") && !take(",")) return 0;
    double fraction = 0;
    for (double unit = 0.1; digits_ahead() > 0; unit /= 10) {
      fraction += unit * static_cast<double>(take_number(1).value().value);
    }
    return fraction;
  }

 private:
  std::string_view rest_;
};

/// "13", "13:05", "1305", "13:05:59" or "13:05:59.25".
std::optional<TimeOfDay> take_clock(Scanner& text) {
  const std::optional<Part> hours = text.take_number(2);
  if (!hours) return std::nullopt;
  TimeOfDay time{.since_midnight = chrono::hours(hours->value)};
  for (const int unit : {60, 1}) {
    if (!text.take(":") && text.digits_ahead() == 0) break;
    const std::optional<Part> count = text.take_number(2);
    if (!count || count->digits != 2 || count->value > 59) return std::nullopt;
    time.since_midnight += chrono::seconds(count->value * unit);
    if (unit == 1) time.fraction = text.take_fraction();
  }
  return time.since_midnight <= chrono::hours(24) ? std::optional(time) : std::nullopt;
}

/// Takes all that follows the day.
std::optional<TimeOfDay> take_time(Scanner& text) {
  constexpr chrono::hours kHalfDay(12);
  text.skip(" ,Tt_");
  if (text.is_done()) return TimeOfDay{};
  std::optional<TimeOfDay> time = take_clock(text);
  if (!time) return std::nullopt;
  text.skip(" ");
  text.take("\u202F");  // What newer locales put before AM and PM.
  if (const bool is_pm = text.take("pm"); is_pm || text.take("am")) {
    if (time->since_midnight >= kHalfDay + chrono::hours(1)) return std::nullopt;
    time->since_midnight %= kHalfDay;
    if (is_pm) time->since_midnight += kHalfDay;
  }
  text.skip(" ");
  for (const std::string_view universal : {"z", "utc", "gmt"}) text.take(universal);
  if (const bool is_behind = text.take("-"); is_behind || text.take("+")) {
    const std::optional<TimeOfDay> offset = take_clock(text);
    if (!offset) return std::nullopt;
    time->offset = is_behind ? -offset->since_midnight : offset->since_midnight;
  }
  text.skip(" ");
  return text.is_done() ? time : std::nullopt;
}

std::optional<Date> date_of(Part year, Part month, Part day, const TimeOfDay& time) {
  if ((year.digits != 2 && year.digits != 4) || month.digits > 2 || day.digits > 2 ||
      day.digits == 0) {
    return std::nullopt;
  }
  if (year.digits == 2) year.value += year.value < 69 ? 2000 : 1900;  // As POSIX has it.
  const chrono::year_month_day date(chrono::year(static_cast<int>(year.value)),
                                    chrono::month(static_cast<unsigned>(month.value)),
                                    chrono::day(static_cast<unsigned>(day.value)));
  if (!date.ok()) return std::nullopt;
  const chrono::local_seconds local = chrono::local_days(date) + time.since_midnight;
  const auto seconds = static_cast<double>((local - time.offset).time_since_epoch().count());
  return Date{.local = local, .instant = seconds + time.fraction};
}

Readings in_any_order(const std::optional<Date>& date) { return {date, date, date}; }

/// "20240131", with or without a time.
std::optional<Date> read_compact(Scanner text) {
  const Part year = text.take_number(4).value();
  const Part month = text.take_number(2).value();
  const Part day = text.take_number(2).value();
  const std::optional<TimeOfDay> time = take_time(text);
  return time ? date_of(year, month, day, *time) : std::nullopt;
}

/// Seconds or milliseconds since 1970.
std::optional<Date> read_unix_time(Scanner text) {
  const Part count = text.take_number(13).value();
  const double instant =
      (static_cast<double>(count.value) + text.take_fraction()) / (count.digits == 13 ? 1000 : 1);
  if (!text.is_done()) return std::nullopt;
  return Date{.local = chrono::local_seconds(chrono::seconds(static_cast<std::int64_t>(instant))),
              .instant = instant};
}

std::optional<Date> read_digits(const Scanner& text) {
  switch (text.digits_ahead()) {
    case 8:
    case 12:
    case 14:
      return read_compact(text);
    case 10: {
      // 2024013113 may be an hour in 2024, or a second in 2034.
      const std::int64_t century = Scanner(text).take_number(2).value().value;
      const bool is_ambiguous = (century == 19 || century == 20) && read_compact(text);
      return is_ambiguous ? std::nullopt : read_unix_time(text);
    }
    case 9:
    case 13:
      return read_unix_time(text);
    default:
      return std::nullopt;
  }
}

std::optional<Part> take_part(Scanner& text) {
  if (text.digits_ahead() > 4) return std::nullopt;
  if (const std::optional<Part> number = text.take_number(4)) {
    for (const std::string_view ordinal : {"st", "nd", "rd", "th"}) text.take(ordinal);
    return number;
  }
  for (std::int64_t month = 1; const std::string_view quarter : {"q1", "q2", "q3", "q4"}) {
    if (text.take(quarter)) return Part{.value = month};
    month += 3;
  }
  return text.take_name(kMonths);
}

Readings readings_of(std::string_view written) {
  Scanner text(written);
  text.skip(" ");
  if (text.digits_ahead() > 4) return in_any_order(read_digits(text));
  if (text.digits_ahead() == 0 && text.take_name(kWeekdays)) text.skip(" ,.");

  std::array<Part, 3> parts;
  std::size_t count = 0;
  for (; count < parts.size() && !text.is_done(); ++count) {
    if (count > 0) text.skip(" -/.,");
    const std::optional<Part> part = take_part(text);
    if (!part) return {};
    parts.at(count) = *part;
  }
  const auto [first, second, third] = parts;
  if (count == 2 && (first.digits == 4 || second.digits == 4)) {
    constexpr Part kFirstDay{.value = 1, .digits = 1};
    return in_any_order(first.digits == 4 ? date_of(first, second, kFirstDay, {})
                                          : date_of(second, first, kFirstDay, {}));
  }
  const std::optional<TimeOfDay> time = take_time(text);
  if (count < parts.size() || !time) return {};
  const Readings readings{date_of(third, second, first, *time),
                          date_of(third, first, second, *time),
                          date_of(first, second, third, *time)};
  if (first.digits == 4) return in_any_order(readings[kYearFirst]);
  if (first.digits == 0) return in_any_order(readings[kMonthFirst]);
  return second.digits == 0 ? in_any_order(readings[kDayFirst]) : readings;
}

std::string iso_day(const Date& date) {
  const chrono::year_month_day day(chrono::floor<chrono::days>(date.local));
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(day.year()),
                     static_cast<unsigned>(day.month()), static_cast<unsigned>(day.day()));
}

}  // namespace

DateOrders::DateOrders(std::span<const std::string> names) {
  for (std::size_t order = 0; order < kOrders; ++order) {
    open_[order] = std::ranges::count(names, kOrderNames.at(order)) > 0;
  }
  if (open_.none()) open_.set();
}

std::vector<std::string> DateOrders::names() const {
  std::vector<std::string> names;
  for (std::size_t order = 0; order < kOrders && !open_.all(); ++order) {
    if (open_[order]) names.emplace_back(kOrderNames.at(order));
  }
  return names;
}

void DateOrders::narrow(std::string_view date) {
  if (open_.count() == 1) return;
  const Readings readings = readings_of(date);
  DateOrders own;
  for (std::size_t order = 0; order < kOrders; ++order) {
    own.open_[order] = readings.at(order).has_value();
  }
  narrow(own);
}

void DateOrders::narrow(const DateOrders& other) {
  if ((open_ & other.open_).any()) open_ &= other.open_;
}

std::variant<Date, std::string> DateOrders::read(std::string_view text) const {
  const Readings readings = readings_of(text);
  std::optional<Date> found;
  for (std::size_t order = 0; order < kOrders; ++order) {
    const std::optional<Date>& reading = readings.at(order);
    if (!open_[order] || !reading) continue;
    if (found && found != reading) {
      return fmt::format(
          "could be {} or {}, and no other date in its column settles that; write them in that "
          "form",
          iso_day(*found), iso_day(*reading));
    }
    found = reading;
  }
  if (found) return *found;
  if (readings != Readings{}) {
    return "has its day, month and year in another order than the other dates; write them all like "
           "2024-01-31";
  }
  return "is not a date; write it like 2024-01-31 or 2024-01-31 13:00";
}

}  // namespace holdfast
