#include "data/columns/column_decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include "core/base/error.h"
#include "data/features/packer.h"
#include "data/formats/encoding.h"
#include "data/formats/numbers.h"

namespace holdfast {
namespace {

using ViewType = ColumnView::Type;

bool is_real(ViewType type) { return type == ViewType::float32 || type == ViewType::float64; }

Field::Type shortcut_for(const Key& key, const ColumnView& column) {
  const bool is_number = key.use == Key::Use::number;
  if (column.list_offsets != nullptr) return Field::Type::absent;
  if (column.has_texts()) {
    return is_number || key.use == Key::Use::category ? Field::Type::absent : Field::Type::texts;
  }
  if (key.use == Key::Use::image) return Field::Type::absent;
  if (column.type == ViewType::int64) return Field::Type::integers;
  const bool fits_float = column.type == ViewType::float32 || !key.takes_doubles;
  return is_number && is_real(column.type) && fits_float ? Field::Type::floats
                                                         : Field::Type::absent;
}

}  // namespace

ColumnDecoder::ColumnDecoder(const Key& key, std::span<const std::string> missing)
    : key_(key), missing_texts_(missing) {}

void ColumnDecoder::attach(const ColumnView& column) {
  column_ = column;
  missing_numbers_.clear();
  for (const std::string& text : missing_texts_) {
    const std::optional<double> number = parse_real(text);
    if (!number || column.type == ViewType::flag || column.type == ViewType::time) continue;
    missing_numbers_.push_back(column.type == ViewType::float32 ? static_cast<float>(*number)
                                                                : *number);
  }
  const bool has_markers = column.has_texts() ? !missing_texts_.empty() : !missing_numbers_.empty();
  shortcut_ = has_markers ? Field::Type::absent : shortcut_for(key_, column);
}

void ColumnDecoder::read_any(std::size_t row, Field& field) {
  field.clear();
  const std::int64_t* const offsets = column_.list_offsets;
  const std::size_t begin = offsets != nullptr ? offsets[row] : row;
  const std::size_t end = offsets != nullptr ? offsets[row + 1] : row + 1;
  if (begin == end || (offsets == nullptr && is_missing(row))) return;
  if (key_.use == Key::Use::image && !column_.has_texts()) {
    throw InputError("does not hold the bytes of image files; for pixels, use a number feature");
  }
  if (key_.use == Key::Use::number) check_nesting(row);
  if (read_numbers(begin, end, field)) return;

  field.clear();
  field.type = Field::Type::texts;
  if (scratch_.size() < end - begin) scratch_.resize(end - begin);
  for (std::size_t place = begin; place < end; ++place) {
    field.texts.push_back(is_missing(place) ? "" : spell(place, scratch_[place - begin]));
  }
}

/// Flat values may take any shape, but [3, 32, 32] is not [32, 32, 3].
void ColumnDecoder::check_nesting(std::size_t row) const {
  const std::int64_t innermost = column_.innermost != nullptr ? column_.innermost[row] : 0;
  if (innermost == ColumnView::kRagged) throw InputError("has inner lists of different lengths");
  if (innermost > 1 && key_.innermost > 0 && innermost != key_.innermost) {
    throw InputError(
        fmt::format("has innermost lists of {} values, but its feature's shape ends in {}",
                    innermost, key_.innermost));
  }
}

bool ColumnDecoder::read_numbers(std::size_t begin, std::size_t end, Field& field) const {
  const bool is_number = key_.use == Key::Use::number;
  if (column_.type == ViewType::time && is_number) {
    throw InputError("holds a time where a number is wanted; give its feature a calendar");
  }
  if (column_.type == ViewType::int64) {
    field.type = Field::Type::integers;
    for (std::size_t place = begin; place < end && !is_missing(place); ++place) {
      field.integers.push_back(column_.at<std::int64_t>(place));
    }
    if (field.integers.size() == end - begin) return true;
    field.integers.clear();
  }
  const bool in_doubles = key_.takes_doubles && column_.type != ViewType::float32;
  const bool is_exact = column_.type == ViewType::float32 || (is_real(column_.type) && in_doubles);
  if (!is_number && !is_exact) return false;

  field.type = in_doubles ? Field::Type::doubles : Field::Type::floats;
  for (std::size_t place = begin; place < end; ++place) {
    std::optional<double> number = std::numeric_limits<double>::quiet_NaN();
    if (!is_missing(place) && column_.has_texts()) {
      number = parse_cell(column_.text_at(place), DecimalMark::point);
    } else if (!is_missing(place)) { number = real_at(place); }
    // The feature says that the text is no number.
    if (!number) return false;
    if (in_doubles) field.doubles.push_back(*number);
    if (!in_doubles) field.floats.push_back(static_cast<float>(*number));
  }
  return true;
}

double ColumnDecoder::real_at(std::size_t place) const {
  switch (column_.type) {
    case ViewType::float32:
      return column_.at<float>(place);
    case ViewType::float64:
      return column_.at<double>(place);
    case ViewType::uint64:
      return static_cast<double>(column_.at<std::uint64_t>(place));
    case ViewType::flag:
      return column_.at<std::uint8_t>(place) != 0 ? 1 : 0;
    default:
      return static_cast<double>(column_.at<std::int64_t>(place));
  }
}

bool ColumnDecoder::is_missing(std::size_t place) const {
  if (column_.lacks(place)) return true;
  if (column_.has_texts()) {
    const std::string_view text = column_.text_at(place);
    return text.empty() || std::ranges::count(missing_texts_, text) > 0;
  }
  const double number = real_at(place);
  return std::isnan(number) || std::ranges::count(missing_numbers_, number) > 0;
}

std::string_view ColumnDecoder::spell(std::size_t place, std::string& scratch) const {
  switch (column_.type) {
    case ViewType::text:
    case ViewType::bytes:
      return key_.use == Key::Use::category ? composed(column_.text_at(place), scratch)
                                            : column_.text_at(place);
    case ViewType::flag:
      return column_.at<std::uint8_t>(place) != 0 ? "true" : "false";
    case ViewType::time:
      return scratch = spell_time(column_, place);
    case ViewType::int64:
      return scratch = std::to_string(column_.at<std::int64_t>(place));
    case ViewType::uint64:
      return scratch = std::to_string(column_.at<std::uint64_t>(place));
    default:
      return scratch = fmt::format("{}", real_at(place));
  }
}

std::string spell_time(const ColumnView& column, std::size_t place) {
  namespace chrono = std::chrono;
  constexpr std::int64_t kNanoseconds = 1'000'000'000;
  constexpr chrono::sys_days kFirstDay = chrono::year(1) / 1 / 1;
  constexpr chrono::sys_days kLastDay = chrono::year(9999) / 12 / 31;
  const std::int64_t rate = column.ticks_per_second;
  const auto ticks = column.at<std::int64_t>(place);
  const std::int64_t rest = ((ticks % rate) + rate) % rate;
  const chrono::sys_seconds time(chrono::seconds((ticks / rate) - (ticks % rate < 0 ? 1 : 0)));
  if (time < kFirstDay || time >= kLastDay + chrono::days(1)) {
    throw InputError("holds a time outside the years 1 to 9999");
  }

  const chrono::sys_days day = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date(day);
  std::string text;
  const auto out = std::back_inserter(text);
  fmt::format_to(out, "{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                 static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
  if (time == day && rest == 0 && column.utc_offsets == nullptr) return text;
  const chrono::hh_mm_ss clock(time - day);
  fmt::format_to(out, " {:02}:{:02}:{:02}", clock.hours().count(), clock.minutes().count(),
                 clock.seconds().count());
  if (rest != 0) {
    fmt::format_to(out, ".{:09}", rest * (kNanoseconds / rate));
    while (text.ends_with("000")) text.resize(text.size() - 3);
  }
  if (column.utc_offsets == nullptr) return text;
  const chrono::hh_mm_ss offset(chrono::seconds(column.utc_offsets[place]));
  fmt::format_to(out, "{}{:02}:{:02}", offset.is_negative() ? '-' : '+', offset.hours().count(),
                 offset.minutes().count());
  if (offset.seconds().count() != 0) fmt::format_to(out, ":{:02}", offset.seconds().count());
  return text;
}

}  // namespace holdfast
