#pragma once

#include <array>
#include <bitset>
#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/job/data_spec.h"

// Dates and times as people write them: docs/sequences.md lists the forms.

namespace holdfast {

struct Date {
  /// Local time, as it was written.
  std::chrono::local_seconds local;
  /// Seconds since 1970 in UTC, which a date without an offset is taken to be in.
  double instant = 0;
  bool has_offset = false;

  bool operator==(const Date&) const = default;
};

inline constexpr std::size_t kDateOrders = 3;

/// What a text means in each DateOrder, if anything.
using DateReadings = std::array<std::optional<Date>, kDateOrders>;

/// How the dates of a column may be written: which of the day, the month and the year may come
/// first in 01/02/03, and whether a short number counts milliseconds. One cell seldom settles that,
/// and a column nearly always does. At first any order may.
class DateOrders {
 public:
  DateOrders() = default;
  /// Reads what `names` gave, except that `order` overrules their orders. With no known name, every
  /// order is open.
  explicit DateOrders(std::span<const std::string> names,
                      std::optional<DateOrder> order = std::nullopt);
  /// "day_first" and so on, unless every order is open; and perhaps "in_milliseconds".
  std::vector<std::string> names() const;

  bool allows(DateOrder order) const { return open_[static_cast<std::size_t>(order)]; }
  bool is_settled() const { return open_.count() == 1; }

  /// `narrow` rules out the orders that its argument does, unless none would be left: that is for
  /// `read` to complain of.
  void narrow(const DateOrders& other);
  /// Returns the date's readings, or none if the order was settled before.
  DateReadings narrow(std::string_view date);

  /// The date, if all open orders agree on it. Otherwise a complaint, which follows "which".
  std::variant<Date, std::string> read(std::string_view text) const;

 private:
  using Orders = std::bitset<kDateOrders>;

  Orders open_{0b111};
  /// Milliseconds near 1970 have as few digits as seconds, so other cells must show what they are.
  bool in_milliseconds_ = false;
};

/// Whether it is a date in any order.
bool may_be_date(std::string_view text);

/// "2024-01-31", and after it any other time than midnight.
std::string iso_text(std::chrono::local_seconds time);

}  // namespace holdfast
