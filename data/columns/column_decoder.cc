#include "data/columns/column_decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <limits>

#include "core/base/error.h"
#include "data/features/id_maker.h"
#include "data/features/spelling.h"
#include "data/formats/encoding.h"
#include "data/formats/numbers.h"
#include "data/formats/text_numbers.h"

namespace holdfast {
namespace {

using ViewType = ColumnView::Type;

bool is_real(ViewType type) { return type == ViewType::float32 || type == ViewType::float64; }

template <class Number>
void convert(const ColumnView& column, std::span<float> floats) {
  for (std::size_t row = 0; row < floats.size(); ++row)
    floats[row] = static_cast<float>(column.at<Number>(row));
}

}  // namespace

ColumnDecoder::ColumnDecoder(const Key& key, const TableSpec& spec, NumberClues clues)
    : key_(key), markers_(spec.missing), spec_(spec), clues_(clues) {}

void ColumnDecoder::attach(const ColumnView& column, std::size_t rows) {
  // Python lends whole columns, of which no second copy should be made.
  constexpr std::size_t kMostRows = 1 << 16;
  column_ = column;
  shortcut_ = Field::Type::absent;
  if (column.list_offsets != nullptr || rows > kMostRows) return;
  const bool is_integer = column.type == ViewType::int64;
  if (key_.id_maker && (column.has_texts() || is_integer)) {
    make_ids(rows);
  } else if (key_.use == Key::Use::number && !key_.takes_doubles &&
             (is_integer || is_real(column.type))) {
    make_floats(rows);
  }
}

void ColumnDecoder::make_ids(std::size_t rows) {
  shortcut_ = Field::Type::id;
  ids_.resize(rows);
  const auto id_of = [&](std::size_t row) -> RowId {
    if (column_.lacks(row) || (!markers_.empty() && is_missing(row))) return 0;
    return column_.has_texts() ? key_.id_maker->id_or_zero(column_.text_at(row))
                               : key_.id_maker->space().of_integer(column_.at<std::int64_t>(row));
  };
  if (column_.dictionary == nullptr) {
    for (std::size_t row = 0; row < rows; ++row) ids_[row] = id_of(row);
    return;
  }
  dictionary_ids_.resize(column_.dictionary->size());
  // Without branches, so that many loads miss the cache at once.
  for (std::size_t row = 0; row < rows; ++row)
    ids_[row] = dictionary_ids_[column_.at<std::int32_t>(row)];
  for (std::size_t row = 0; row < rows; ++row) {
    if (column_.lacks(row)) {
      ids_[row] = 0;
    } else if (ids_[row] == 0) {
      ids_[row] = dictionary_ids_[column_.at<std::int32_t>(row)] = id_of(row);
    }
  }
}

void ColumnDecoder::make_floats(std::size_t rows) {
  constexpr float kNoValue = std::numeric_limits<float>::quiet_NaN();
  shortcut_ = Field::Type::floats;
  floats_.resize(rows);
  if (column_.type == ViewType::int64) convert<std::int64_t>(column_, floats_);
  if (column_.type == ViewType::float32) convert<float>(column_, floats_);
  if (column_.type == ViewType::float64) convert<double>(column_, floats_);
  for (std::size_t row = 0; column_.is_missing != nullptr && row < rows; ++row) {
    // Without a branch, since gaps come at random.
    floats_[row] = std::array{floats_[row], kNoValue}[column_.is_missing[row] & 1U];
  }
  for (std::size_t row = 0; !markers_.empty() && row < rows; ++row) {
    if (is_missing(row)) floats_[row] = kNoValue;
  }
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
    const double number = is_missing(place) ? NAN : number_at(place);
    if (in_doubles) field.doubles.push_back(number);
    if (!in_doubles) field.floats.push_back(static_cast<float>(number));
  }
  return true;
}

double ColumnDecoder::number_at(std::size_t place) const {
  if (!column_.has_texts()) return real_at(place);
  const std::string_view text = column_.text_at(place);
  const double number = column_.type == ViewType::decimal
                            ? parse_real(text).value_or(INFINITY)
                            : number_in_text<double>(text, clues_, spec_);
  return markers_.has_number(number) ? NAN : number;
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
    return text.empty() || (!markers_.empty() && markers_.has_text(text));
  }
  if (column_.type == ViewType::flag || column_.type == ViewType::time) return false;
  const double number = real_at(place);
  return std::isnan(number) ||
         (column_.type == ViewType::float32 ? markers_.has_number(column_.at<float>(place))
                                            : markers_.has_number(number));
}

std::string_view ColumnDecoder::spell(std::size_t place, std::string& scratch) const {
  switch (column_.type) {
    case ViewType::text:
    case ViewType::bytes:
    case ViewType::decimal:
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
