#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "data/features/dates.h"
#include "data/formats/format.h"
#include "data/formats/numbers.h"

namespace holdfast {

/// Numbers whose skewness is above this are better learnt as logarithms.
inline constexpr double kLongTail = 3;

/// What one key holds, in the records that it was shown.
struct KeyProfile {
  enum class Kind : std::uint8_t { empty, integers, floats, text, bytes, image };
  static constexpr std::size_t kMostDistinct = 1000;
  static constexpr std::size_t kMostKeptBytes = 200;
  static constexpr std::size_t kMostOddWords = 8;

  /// `field` was read as a category, so a table's numbers are still text.
  void add(const Field& field);

  Kind kind() const;
  bool is_numeric() const { return kind() == Kind::integers || kind() == Kind::floats; }
  bool is_scalar() const { return most_values == 1 && !is_sparse && !is_sequence; }
  /// Records in which it has no value, or one that is no finite number among numbers.
  std::uint64_t missing() const;
  /// Whether enough values come back for a model to learn something of each.
  bool values_recur() const;
  /// How often each of `distinct` occurs, on average.
  double records_per_value() const;
  double skewness() const;
  /// Whether every value but the placeholders is a date, and can be read in only one way.
  bool holds_dates() const;

  Key key;
  /// The shape of every value, if the file says it.
  std::optional<Shape> shape;
  /// The cells of a table may be numbers in writing.
  bool is_of_table = false;
  NumberStyle style;

  std::uint64_t records = 0;
  std::uint64_t absent = 0;
  std::uint64_t not_finite = 0;
  std::size_t fewest_values = std::numeric_limits<std::size_t>::max();
  std::size_t most_values = 0;
  bool is_sequence = false;
  /// How many values the steps of a sequence have.
  std::set<std::size_t> step_widths;
  bool is_sparse = false;
  std::uint64_t lowest_index = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t highest_index = 0;

  std::uint64_t numbers = 0;
  bool has_fractions = false;
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();
  /// As in the postcode 01234.
  bool has_leading_zeros = false;
  /// No number is below the one before it.
  bool is_rising = true;
  /// The sums of the first three powers of each number's distance from the first.
  double first_number = 0;
  std::array<double, 3> power_sums{};

  /// Texts that are no numbers, and those of them that commonly stand for a missing one.
  std::uint64_t words = 0;
  std::uint64_t placeholders = 0;
  std::set<std::string, std::less<>> placeholder_words;
  /// The other words, as far as one more than kMostOddWords.
  std::set<std::string, std::less<>> odd_words;
  /// Words such as "1,200.5" and "3 mm", and the first of them.
  std::uint64_t formatted_numbers = 0;
  std::string first_formatted;
  bool has_bytes = false;
  /// The distinct texts and lone numbers, up to kMostDistinct.
  std::set<std::string, std::less<>> distinct;
  /// How many values were in `distinct` already.
  std::uint64_t repeats = 0;

  /// For `holds_dates`, which reads the values in `distinct` once the orders are settled.
  DateOrders date_orders;
  bool may_hold_dates = true;
  /// Among the dates, one is past midnight, or past the first of its month.
  bool has_times = false;
  bool has_days = false;

  /// The size of the first image, with the most channels of any.
  std::optional<ImageFeature> image;
  bool has_other_sizes = false;
  std::uint64_t images = 0;

 private:
  void add_distinct(std::string_view value);
  void add_date(std::string_view text, bool is_kept);
  void add_number(double number);
  void add_text(std::string_view text);
  void add_image(std::string_view bytes);
};

/// The value of a field that has one, as text; empty for any other field.
std::string lone_text(const Field& field);

}  // namespace holdfast
