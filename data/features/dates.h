#pragma once

#include <bitset>
#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// Dates and times as people write them: docs/sequences.md lists the forms.

namespace holdfast {

struct Date {
  /// Local time, as it was written.
  std::chrono::local_seconds local;
  /// Seconds since 1970 in UTC, which a date without an offset is taken to be in.
  double instant = 0;

  bool operator==(const Date&) const = default;
};

/// Which of the day, the month and the year may come first in a column of dates like 01/02/03. One
/// cell seldom settles that, and a column nearly always does. At first any may.
class DateOrders {
 public:
  DateOrders() = default;
  /// Reads what `names` gave. No name, or no known one, leaves every order open.
  explicit DateOrders(std::span<const std::string> names);
  /// "day_first" and so on; none if every order is open.
  std::vector<std::string> names() const;

  /// `narrow` rules out the orders that its argument does, unless none would be left: that is for
  /// `read` to complain of.
  void narrow(std::string_view date);
  void narrow(const DateOrders& other);

  /// The date, if all open orders agree on it. Otherwise a complaint, which follows "which".
  std::variant<Date, std::string> read(std::string_view text) const;

 private:
  std::bitset<3> open_{0b111};
};

}  // namespace holdfast
