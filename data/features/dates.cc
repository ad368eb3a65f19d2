#include "data/features/dates.h"

// English names in any case, and a decimal point, whatever the locale of the process.
#define ONLY_C_LOCALE 1  // NOLINT(cppcoreguidelines-macro-usage)
#include <date/date.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

namespace holdfast {
namespace {

namespace chrono = std::chrono;

using Orders = std::bitset<kDateOrders>;

constexpr Orders kAnyOrder{0b111};
constexpr Orders kDayFirst{0b001};
constexpr Orders kMonthFirst{0b010};
constexpr Orders kYearFirst{0b100};
constexpr std::array<std::string_view, kDateOrders> kOrderNames{"day_first", "month_first",
                                                                "year_first"};
constexpr std::string_view kMilliseconds = "in_milliseconds";

/// A format of the date library, for a text whose separators have become spaces. `%n` is one space,
/// and a space is any number of them.
struct DayFormat {
  std::string_view format;
  Orders orders = kAnyOrder;
};

constexpr std::array kDayFormats{
    DayFormat{"%Y%n %m%n %d"},
    DayFormat{"%d%n %m%n %Y", kDayFirst},
    DayFormat{"%m%n %d%n %Y", kMonthFirst},
    DayFormat{"%d%n %m%n %y", kDayFirst},
    DayFormat{"%m%n %d%n %y", kMonthFirst},
    DayFormat{"%y%n %m%n %d", kYearFirst},
    DayFormat{"%d %b %Y"},
    DayFormat{"%d %b %y"},
    DayFormat{"%b %d%n %Y"},
    DayFormat{"%b %d%n %y"},
    DayFormat{"%Y %b %d"},
    DayFormat{"%Y%n %m"},
    DayFormat{"%m%n %Y"},
    DayFormat{"%b %Y"},
    DayFormat{"%Y %b"},
    DayFormat{"%Y q%m"},
    DayFormat{"q%m%n %Y"},
};
/// Of "Jan-24", as spreadsheets write a month.
constexpr std::string_view kShortMonthFormat = "%b-%y";
constexpr std::string_view kCompactFormat = "%4Y%2m%2d";

constexpr std::array kClockFormats{"%H:%M:%S", "%H:%M", "%H%M%S", "%H%M", "%H"};
constexpr std::array kHalfDayFormats{"%I:%M:%S %p", "%I:%M %p", "%I %p"};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::size_t digits_at(std::string_view text, std::size_t at = 0) {
  text.remove_prefix(std::min(at, text.size()));
  return static_cast<std::size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
}

std::string_view without_leading(std::string_view text, std::string_view letters) {
  return text.substr(std::min(text.find_first_not_of(letters), text.size()));
}

struct Parsed {
  date::fields<chrono::nanoseconds> fields;
  chrono::minutes offset{};
  /// How much of the text the format took.
  std::size_t length = 0;
};

/// Tries formats on the start of one text.
class Parser {
 public:
  /// The library does not always fail a format that outlasts the text, so the text gets an end.
  explicit Parser(std::string_view text) : stream_(std::string(text) + '\0') {}

  std::optional<Parsed> parse(std::string_view format) {
    stream_.clear();
    stream_.seekg(0);
    Parsed parsed;
    std::string* no_zone = nullptr;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): every format is a literal.
    if (!date::from_stream(stream_, format.data(), parsed.fields, no_zone, &parsed.offset)) {
      return std::nullopt;
    }
    parsed.length = static_cast<std::size_t>(stream_.tellg());
    return parsed;
  }

 private:
  std::istringstream stream_;
};

struct TimeOfDay {
  chrono::nanoseconds since_midnight{};
  std::optional<chrono::seconds> offset;
};

Date date_at(chrono::local_days day, const TimeOfDay& time) {
  const auto whole = chrono::floor<chrono::seconds>(time.since_midnight);
  const chrono::local_seconds local = day + whole;
  const chrono::seconds utc = local.time_since_epoch() - time.offset.value_or(chrono::seconds(0));
  return {.local = local,
          .instant = static_cast<double>(utc.count()) +
                     chrono::duration<double>(time.since_midnight - whole).count(),
          .has_offset = time.offset.has_value()};
}

std::optional<Date> date_at(int year, unsigned month, unsigned day, const TimeOfDay& time) {
  const auto found = chrono::year(year) / chrono::month(month) / chrono::day(day);
  return found.ok() ? std::optional(date_at(chrono::local_days(found), time)) : std::nullopt;
}

/// Takes the start of `text` if it is `pattern` with any digits for its zeros, and returns their
/// number.
std::optional<int> take(std::string_view& text, std::string_view pattern) {
  if (text.size() < pattern.size()) return std::nullopt;
  int number = 0;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '0' ? !is_digit(text[i]) : text[i] != pattern[i]) return std::nullopt;
    if (pattern[i] == '0') number = (10 * number) + (text[i] - '0');
  }
  text.remove_prefix(pattern.size());
  return number;
}

/// Takes "13:30" or "13:30:05", if that is a time of day.
std::optional<chrono::seconds> take_iso_clock(std::string_view& text) {
  const int clock = take(text, "00:00").value_or(9999);
  const int seconds = take(text, ":00").value_or(0);
  if (clock / 100 > 23 || clock % 100 > 59 || seconds > 59) return std::nullopt;
  return chrono::hours(clock / 100) + chrono::minutes(clock % 100) + chrono::seconds(seconds);
}

/// From "2024-01-31" to "2024-01-31T13:30:05.25+02:00". Programs write nearly all dates so, and the
/// library's streams take fifty times as long.
std::optional<Date> read_iso(std::string_view text) {
  const std::optional<int> day = take(text, "0000-00-00");
  if (!day) return std::nullopt;
  TimeOfDay time;
  if (take(text, "T") || take(text, " ")) {
    const bool has_seconds = text.size() > 5 && text[5] == ':';
    const std::optional<chrono::seconds> clock = take_iso_clock(text);
    if (!clock) return std::nullopt;
    time.since_midnight = *clock;
    if (has_seconds && take(text, ".")) {
      for (chrono::nanoseconds unit = chrono::milliseconds(100); digits_at(text) > 0; unit /= 10) {
        time.since_midnight += unit * take(text, "0").value();
      }
    }
    if (take(text, "Z")) {
      time.offset.emplace();
    } else if (const bool is_behind = take(text, "-").has_value(); is_behind || take(text, "+")) {
      time.offset = take_iso_clock(text);
      if (!time.offset) return std::nullopt;
      if (is_behind) *time.offset *= -1;
    }
  }
  if (!text.empty()) return std::nullopt;
  return date_at(*day / 10'000, static_cast<unsigned>(*day / 100 % 100),
                 static_cast<unsigned>(*day % 100), time);
}

/// Takes all that follows the clock. False if it is neither a zone nor nothing.
bool read_offset(std::string_view text, TimeOfDay& time) {
  text = without_leading(text, " ");
  for (const std::string_view universal : {"z", "utc", "gmt"}) {
    if (!text.starts_with(universal)) continue;
    text.remove_prefix(universal.size());
    time.offset.emplace();
  }
  if (text.empty()) return true;
  if (text.front() != '+' && text.front() != '-') return false;
  // The library overflows on a minus sign that no offset follows.
  Parser parser(fmt::format("+{}", text.substr(1)));
  for (const std::string_view format : {"%Ez", "%z"}) {
    const std::optional<Parsed> parsed = parser.parse(format);
    if (!parsed || parsed->length != text.size()) continue;
    time.offset = text.front() == '-' ? -parsed->offset : parsed->offset;
    return parsed->offset <= chrono::days(1);
  }
  return false;
}

/// The library would take "9:5" for 09:05 and "133" for 13:03, and overflow on long seconds.
bool has_digits_of_clock(std::string_view clock) {
  for (std::size_t at = 0; at < clock.size(); ++at) {
    if (clock[at] == ':' && digits_at(clock, at + 1) != 2) return false;
  }
  const std::size_t digits = digits_at(clock);
  return digits == 1 || digits == 2 || digits == 4 || digits == 6;
}

/// Takes all that follows the day.
std::optional<TimeOfDay> read_time(std::string_view rest) {
  std::string text(without_leading(rest, " ,t_"));
  if (text.empty()) return TimeOfDay{};
  if (!has_digits_of_clock(text)) return std::nullopt;
  std::ranges::replace(text, ',', '.');
  const bool has_half_day = text.find("am") != text.npos || text.find("pm") != text.npos;
  if (has_half_day && (text.starts_with("0:") || text.starts_with("00:"))) {
    text.replace(0, text.find(':'), "12");
  }
  Parser parser(text);
  for (const char* format : has_half_day ? std::span<const char* const>(kHalfDayFormats)
                                         : std::span<const char* const>(kClockFormats)) {
    const std::optional<Parsed> parsed = parser.parse(format);
    if (!parsed) continue;
    const auto& clock = parsed->fields.tod;
    TimeOfDay time{.since_midnight = clock.to_duration()};
    const bool is_clock = clock.in_conventional_range() || clock.hours() == chrono::days(1);
    if (is_clock && time.since_midnight <= chrono::days(1) &&
        read_offset(std::string_view(text).substr(parsed->length), time)) {
      return time;
    }
    return std::nullopt;
  }
  return std::nullopt;
}

/// The library would take any number for a year, and so "1.2.3" for a date.
bool has_year_at(std::string_view text, std::size_t at, std::string_view field) {
  if (field != "%Y" && field != "%y") return true;
  return digits_at(text, at) == (field == "%Y" ? 4 : 2);
}

/// `parser` has `text`, perhaps with other separators.
std::optional<Date> read_as(std::string_view format, std::string_view text, Parser& parser) {
  if (!has_year_at(text, 0, format.substr(0, 2))) return std::nullopt;
  const std::optional<Parsed> parsed = parser.parse(format);
  if (!parsed) return std::nullopt;
  const std::string_view rest = text.substr(parsed->length);
  const std::size_t last_number = text.find_last_not_of("0123456789", parsed->length - 1) + 1;
  if (!has_year_at(text, last_number, format.substr(format.size() - 2))) return std::nullopt;

  const date::year_month_day& found = parsed->fields.ymd;
  const auto year = static_cast<int>(found.year());
  const auto month = static_cast<unsigned>(found.month());
  if (format.find('d') == format.npos) {
    const unsigned first = format.find('q') != format.npos ? (3 * month) - 2 : month;
    return rest.empty() && first <= 12 ? date_at(year, first, 1, {}) : std::nullopt;
  }
  if (format != kCompactFormat && digits_at(rest) > 0) return std::nullopt;
  const std::optional<TimeOfDay> time = read_time(rest);
  return time ? date_at(year, month, static_cast<unsigned>(found.day()), *time) : std::nullopt;
}

/// In lower case, and without what the library does not know or the date does not need.
std::string simplified(std::string_view written) {
  std::string text(without_leading(written, " "));
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  text.erase(text.find_last_not_of(' ') + 1);
  // Newer locales put a narrow space before AM and PM.
  if (const std::size_t at = text.find("\u202F"); at != text.npos) text.replace(at, 3, " ");
  for (const std::string_view name : {"sept", "tues", "thurs", "thur"}) {
    const std::size_t at = text.find(name);
    if (at == text.npos || text.find_first_of("eds", at + name.size()) == at + name.size())
      continue;
    text.erase(at + 3, name.size() - 3);
  }
  for (const std::string_view ordinal : {"st", "nd", "rd", "th"}) {
    const std::size_t at =
        text.find(ordinal, std::min(text.find_first_of("0123456789"), text.size()));
    if (at != text.npos && is_digit(text[at - 1])) text.erase(at, ordinal.size());
  }
  if (digits_at(text) > 0) return text;
  const std::optional<Parsed> weekday = Parser(text).parse("%a");
  return weekday
             ? std::string(without_leading(std::string_view(text).substr(weekday->length), " ,."))
             : text;
}

/// Whether it may be a year and what follows, rather than a number since 1970.
bool begins_like_year(std::string_view text) {
  return text.substr(0, 2) >= (digits_at(text) == 10 ? "19" : "17") && text.substr(0, 2) <= "20";
}

/// "20240131", with or without a time.
std::optional<Date> read_compact(std::string_view written) {
  const std::size_t digits = digits_at(written);
  if (digits != 8 && digits != 14 &&
      !((digits == 10 || digits == 12) && begins_like_year(written))) {
    return std::nullopt;
  }
  const std::string text = simplified(written);
  Parser parser(text);
  return read_as(kCompactFormat, text, parser);
}

/// A number that may count from 1970.
struct Count {
  double value = 0;
  /// Before any decimal mark.
  std::size_t digits = 0;
};

std::optional<Count> count_in(std::string_view text) {
  Count count{.digits = digits_at(text, text.starts_with('-') ? 1 : 0)};
  if (count.digits == 0) return std::nullopt;
  std::string pointed;
  if (text.find(',') != text.npos) {
    std::ranges::replace_copy(text, std::back_inserter(pointed), ',', '.');
    text = pointed;
  }
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), count.value, std::chars_format::fixed);
  return error == std::errc() && end == text.end() ? std::optional(count) : std::nullopt;
}

/// Whether it can only count the milliseconds to a time before September 2001.
bool is_early_milliseconds(std::string_view text) {
  const std::size_t digits = digits_at(text, text.starts_with('-') ? 1 : 0);
  return (digits == 11 || digits == 12) && !begins_like_year(text) && count_in(text);
}

/// Only one unit gives a likely year, so the digits tell which it is.
std::optional<Date> read_unix_time(const Count& count, bool in_milliseconds) {
  double per_second = 0;
  if (count.digits == 9 || count.digits == 10) per_second = 1;
  if (count.digits == 13 || (count.digits < 13 && in_milliseconds)) per_second = 1e3;
  if (count.digits == 15 || count.digits == 16) per_second = 1e6;
  if (count.digits == 18 || count.digits == 19) per_second = 1e9;
  if (per_second == 0) return std::nullopt;
  const double instant = count.value / per_second;
  return Date{.local = chrono::local_seconds(chrono::seconds(std::llround(std::floor(instant)))),
              .instant = instant,
              .has_offset = true};
}

/// For a text that begins with more digits than a year has, or is a number among milliseconds.
std::optional<Date> read_digits(std::string_view text, bool in_milliseconds) {
  const std::optional<Count> count = count_in(text);
  // pandas writes 20240131.0 once the column has a gap.
  const std::optional<Date> compact =
      read_compact(text.ends_with(".0") ? text.substr(0, text.size() - 2) : text);
  if (!count) return compact;
  // Either reading of 20240131 among milliseconds, or of 2024013113, could be the wrong one.
  if (compact && count->digits == (in_milliseconds ? 8 : 10)) return std::nullopt;
  if (compact && !in_milliseconds) return compact;
  return read_unix_time(*count, in_milliseconds || is_early_milliseconds(text));
}

DateReadings in_any_order(const std::optional<Date>& found) { return {found, found, found}; }

/// It may leave out the orders that are not `wanted`.
DateReadings readings_of(std::string_view written, Orders wanted, bool in_milliseconds) {
  constexpr std::size_t kLongestDate = 100;
  if (written.size() > kLongestDate) return {};
  if (const std::optional<Date> iso = read_iso(written)) return in_any_order(iso);
  written = without_leading(written, " ");
  const std::optional<Count> count = count_in(written);
  if (digits_at(written) > 4 || (count && (in_milliseconds || count->digits > 4))) {
    return in_any_order(read_digits(written, in_milliseconds));
  }
  if (count) {
    // A short number may yet be a month, as 2024.01 and 01.2024 are.
    const std::size_t decimals = digits_at(written, count->digits + 1);
    if (decimals == 0 || (count->digits != 4 && decimals != 4)) return {};
  }

  const std::string text = simplified(written);
  std::string spaced = text;
  std::ranges::replace_if(
      spaced,
      [](char letter) { return std::string_view("-/.,").find(letter) != std::string::npos; }, ' ');
  Parser parser(spaced);
  DateReadings readings;
  for (const auto& [format, orders] : kDayFormats) {
    if ((orders & wanted).none()) continue;
    const std::optional<Date> found = read_as(format, text, parser);
    if (!found) continue;
    for (std::size_t order = 0; order < kDateOrders; ++order) {
      if (orders[order]) readings.at(order) = found;
    }
    wanted &= ~orders;
  }
  if (readings != DateReadings{}) return readings;
  parser = Parser(text);
  return in_any_order(read_as(kShortMonthFormat, text, parser));
}

}  // namespace

DateOrders::DateOrders(std::span<const std::string> names, std::optional<DateOrder> order)
    : in_milliseconds_(std::ranges::count(names, kMilliseconds) > 0) {
  for (std::size_t i = 0; i < kDateOrders; ++i) {
    open_[i] = order ? static_cast<std::size_t>(*order) == i
                     : std::ranges::count(names, kOrderNames.at(i)) > 0;
  }
  if (open_.none()) open_.set();
}

std::vector<std::string> DateOrders::names() const {
  std::vector<std::string> names;
  for (std::size_t order = 0; order < kDateOrders && !open_.all(); ++order) {
    if (open_[order]) names.emplace_back(kOrderNames.at(order));
  }
  if (in_milliseconds_) names.emplace_back(kMilliseconds);
  return names;
}

void DateOrders::narrow(const DateOrders& other) {
  if ((open_ & other.open_).any()) open_ &= other.open_;
  in_milliseconds_ |= other.in_milliseconds_;
}

DateReadings DateOrders::narrow(std::string_view date) {
  in_milliseconds_ = in_milliseconds_ || is_early_milliseconds(date);
  if (is_settled()) return {};
  const DateReadings readings = readings_of(date, open_, in_milliseconds_);
  DateOrders own;
  for (std::size_t order = 0; order < kDateOrders; ++order) {
    own.open_[order] = readings.at(order).has_value();
  }
  narrow(own);
  return readings;
}

std::variant<Date, std::string> DateOrders::read(std::string_view text) const {
  const DateReadings readings = readings_of(text, open_, in_milliseconds_);
  std::optional<std::size_t> found;
  for (std::size_t order = 0; order < kDateOrders; ++order) {
    if (!open_[order] || !readings.at(order)) continue;
    if (found && readings.at(*found) != readings.at(order)) {
      return fmt::format(R"(could be {} or {}; set data.date_order to "{}" or "{}")",
                         iso_text(readings.at(*found).value().local),
                         iso_text(readings.at(order).value().local), kOrderNames.at(*found),
                         kOrderNames.at(order));
    }
    found = order;
  }
  if (found) return readings.at(*found).value();
  if (readings_of(text, kAnyOrder, in_milliseconds_) != DateReadings{}) {
    return fmt::format(
        "has its day, month and year in another order than the other dates ({}); write them all "
        "alike, or change data.date_order",
        fmt::join(names(), " or "));
  }
  return "is not a date; write it like 2024-01-31 or 2024-01-31 13:00";
}

bool may_be_date(std::string_view text) {
  return readings_of(text, kAnyOrder, false) != DateReadings{};
}

std::string iso_text(chrono::local_seconds time) {
  const date::local_seconds local(time.time_since_epoch());
  return date::format(time == chrono::floor<chrono::days>(time) ? "%F" : "%F %T", local);
}

}  // namespace holdfast
