#include "cli/inspect/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "data/features/image.h"
#include "data/formats/encoding.h"
#include "data/formats/table_layout.h"

namespace holdfast {
namespace {

using Kind = KeyProfile::Kind;

bool is_placeholder(std::string_view text) {
  constexpr std::size_t kLongest = 9;
  constexpr std::array<std::string_view, 5> kWords{"?", "", ".", "inf", "infinity"};
  return text.size() <= kLongest &&
         (is_missing_word(text) || std::ranges::count(kWords, loose_name(text)) > 0);
}

}  // namespace

void KeyProfile::add(const Field& field) {
  ++records;
  if (field.size() == 0 && !field.is_sparse) {
    ++absent;
    return;
  }
  fewest_values = std::min(fewest_values, field.size());
  most_values = std::max(most_values, field.size());
  is_sequence = is_sequence || !field.step_ends.empty();
  for (std::size_t i = 0; i < field.step_ends.size(); ++i) {
    step_widths.insert(field.step_ends[i] - (i == 0 ? 0 : field.step_ends[i - 1]));
  }
  is_sparse = is_sparse || field.is_sparse;
  for (const std::uint64_t index : field.indices) {
    lowest_index = std::min(lowest_index, index);
    highest_index = std::max(highest_index, index);
  }
  if (std::ranges::any_of(field.floats, [](float value) { return !std::isfinite(value); })) {
    ++not_finite;
  }
  for (const float value : field.floats) add_number(value);
  for (const std::int64_t value : field.integers) add_number(static_cast<double>(value));
  for (const std::string_view text : field.texts) add_text(text);
  if (field.size() == 1 && field.texts.empty()) add_distinct(lone_text(field));
}

void KeyProfile::add_distinct(std::string_view value) {
  if (distinct.contains(value)) {
    ++repeats;
    return;
  }
  const bool is_kept = distinct.size() < kMostDistinct;
  if (is_kept) distinct.emplace(value);
  if (may_hold_dates && !is_placeholder(value)) add_date(value, is_kept);
}

void KeyProfile::add_date(std::string_view text, bool is_kept) {
  namespace chrono = std::chrono;
  date_orders.narrow(text);
  const std::variant<Date, std::string> reading = date_orders.read(text);
  const Date* date = std::get_if<Date>(&reading);
  if (date == nullptr) {
    may_hold_dates = is_kept;
    return;
  }
  const chrono::local_days day = chrono::floor<chrono::days>(date->local);
  has_times = has_times || day != date->local;
  has_days = has_days || chrono::year_month_day(day).day() != chrono::day(1);
}

void KeyProfile::add_number(double number) {
  ++numbers;
  if (!std::isfinite(number)) return;
  if (least > most) first_number = number;
  has_fractions = has_fractions || number != std::trunc(number);
  is_rising = is_rising && number >= most;
  least = std::min(least, number);
  most = std::max(most, number);
  double power = 1;
  for (double& sum : power_sums) {
    power *= number - first_number;
    sum += power;
  }
}

void KeyProfile::add_text(std::string_view text) {
  if (is_image(text)) return add_image(text);
  if (!is_valid_utf8(text)) {
    has_bytes = true;
    return;
  }
  add_distinct(text.substr(0, kMostKeptBytes));
  if (is_of_table) {
    std::optional<float> number = parse_cell<float>(text, style);
    // If the mark is not known, reading the cell as a number will ask for it.
    if (!number && style.mark == DecimalMark::unknown) {
      const std::optional<NumberParts> parts = number_parts(text);
      if (parts && parts->is_ambiguous) number = parts->value<float>();
    }
    if (number && std::isfinite(*number)) {
      has_leading_zeros = has_leading_zeros ||
                          (text.size() > 2 && text[0] == '0' && text[1] >= '0' && text[1] <= '9');
      return add_number(*number);
    }
    if (is_dressed_number(text) && !number && formatted_numbers++ == 0) first_formatted = text;
    if (is_placeholder(text)) {
      ++placeholders;
      if (placeholder_words.size() < kMostDistinct) placeholder_words.emplace(text);
    } else if (odd_words.size() <= kMostOddWords) {
      odd_words.emplace(text);
    }
  }
  ++words;
}

void KeyProfile::add_image(std::string_view bytes) {
  constexpr std::uint64_t kMostDecoded = 200;
  if (++images > kMostDecoded) return;
  try {
    const ImageFeature found = measure_image(bytes);
    if (!image) image = found;
    has_other_sizes =
        has_other_sizes || found.height != image->height || found.width != image->width;
    image->channels = std::max(image->channels, found.channels);
  } catch (const InputError&) {
    ++absent;
  }
}

Kind KeyProfile::kind() const {
  if (image) return Kind::image;
  if (has_bytes || images > 0) return Kind::bytes;
  // A few words among numbers are mistakes, which reading them as numbers will point out.
  const std::uint64_t odd = words - placeholders;
  if (numbers > (odd_words.size() > kMostOddWords ? 100 * odd : 10 * odd) || is_sparse) {
    return has_fractions ? Kind::floats : Kind::integers;
  }
  return words > 0 ? Kind::text : Kind::empty;
}

std::uint64_t KeyProfile::missing() const {
  return absent + (is_numeric() ? not_finite + placeholders : 0);
}

bool KeyProfile::values_recur() const { return records_per_value() > 1.1; }

double KeyProfile::records_per_value() const {
  if (distinct.empty()) return 0;
  // A placeholder that fills the gaps among unique values is no value that comes back.
  const std::uint64_t recurring = repeats - std::min(repeats, placeholders);
  return 1 + (static_cast<double>(recurring) / static_cast<double>(distinct.size()));
}

double KeyProfile::skewness() const {
  const auto count = static_cast<double>(numbers);
  const double mean = power_sums[0] / count;
  const double variance = (power_sums[1] / count) - (mean * mean);
  if (!(variance > 0)) return 0;
  return ((power_sums[2] / count) - (3 * mean * variance) - (mean * mean * mean)) /
         std::pow(variance, 1.5);
}

bool KeyProfile::holds_dates() const {
  const auto fits = [&](const std::string& text) {
    return placeholder_words.contains(text) || std::holds_alternative<Date>(date_orders.read(text));
  };
  return may_hold_dates && is_scalar() && distinct.size() > placeholder_words.size() &&
         std::ranges::all_of(distinct, fits);
}

std::string lone_text(const Field& field) {
  if (field.size() != 1) return {};
  if (!field.floats.empty()) return fmt::to_string(field.floats.front());
  if (!field.integers.empty()) return fmt::to_string(field.integers.front());
  return std::string(field.texts.front());
}

}  // namespace holdfast
