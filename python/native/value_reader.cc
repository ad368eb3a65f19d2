#include "python/native/value_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include "core/job/features.h"
#include "data/features/packer.h"
#include "data/formats/encoding.h"
#include "data/formats/numbers.h"

namespace holdfast {
namespace {

using ColumnType = MemoryColumn::Type;

/// From here on, several whole numbers become the same `Real`.
template <class Real>
constexpr auto kFirstRounded = static_cast<Real>(1ULL << std::numeric_limits<Real>::digits);

template <class Integer>
void spell_integer(Integer number, std::string& text) {
  const fmt::format_int digits(number);
  text.assign(digits.data(), digits.size());
}

/// pandas turns integers into floats to make room for NaN, so 7.0 is 7.
template <class Real>
void spell_real(Real number, std::string& text) {
  if (number != std::trunc(number)) {
    text = fmt::format("{}", number);
  } else if (std::abs(number) < kFirstRounded<Real>) {
    spell_integer(static_cast<std::int64_t>(number), text);
  } else {
    throw InputError(fmt::format(
        "holds the float {}, which is too large to be an exact id, class or date. Load it as text, "
        "or as integers that can be missing, such as pandas' Int64",
        number));
  }
}

/// The spellings that a class feature accepts, as far as they are known.
std::vector<std::string> spellings_of(const FeatureSpec& feature) {
  const auto& classes = std::get<ClassFeature>(feature.kind);
  std::vector<std::string> names = feature.learnt ? feature.learnt->names : classes.names;
  for (const auto& [name, number] : classes.values) names.push_back(name);
  // Where classes are only numbered, flags are the first two.
  if (names.empty() && classes.count > 0) names = {"0", "1"};
  return names;
}

}  // namespace

ValueReader::ValueReader(const MemoryColumn& column, Key::Use use, const Job& job,
                         const FeatureSpec* classes)
    : column_(column), use_(use), missing_texts_(job.data.table.missing) {
  for (const std::string& text : missing_texts_) {
    const std::optional<double> number = parse_real(text);
    if (!number || column.type == ColumnType::flag || column.type == ColumnType::time) continue;
    missing_numbers_.push_back(column.type == ColumnType::float32 ? static_cast<float>(*number)
                                                                  : *number);
  }
  if (classes == nullptr) return;
  for (const std::string& name : spellings_of(*classes)) {
    class_names_.insert(name);
    std::optional<double> value = parse_real(name);
    if (!value) value = parse_cell(name, DecimalMark::point);
    if (value && std::abs(*value) < kFirstRounded<double>) class_by_value_.emplace(*value, name);
  }
}

void ValueReader::read(std::size_t row, Field& field) {
  const std::int64_t* const offsets = column_.list_offsets;
  const std::size_t begin = offsets != nullptr ? offsets[row] : row;
  const std::size_t end = offsets != nullptr ? offsets[row + 1] : row + 1;
  if (begin == end || (offsets == nullptr && is_missing(row))) return;
  if (use_ == Key::Use::number) return read_numbers(begin, end, field);

  field.type = Field::Type::texts;
  if (scratch_.size() < end - begin) scratch_.resize(end - begin);
  for (std::size_t place = begin; place < end; ++place) {
    field.texts.push_back(is_missing(place) ? "" : spell(place, scratch_[place - begin]));
  }
}

std::string_view ValueReader::text_at(std::size_t place) const {
  const char* const bytes = static_cast<const char*>(column_.values);
  return {bytes + column_.text_begins[place], bytes + column_.text_ends[place]};
}

double ValueReader::real_at(std::size_t place) const {
  switch (column_.type) {
    case ColumnType::float32:
      return at<float>(place);
    case ColumnType::float64:
      return at<double>(place);
    case ColumnType::uint64:
      return static_cast<double>(at<std::uint64_t>(place));
    case ColumnType::flag:
      return at<std::uint8_t>(place) != 0 ? 1 : 0;
    default:
      return static_cast<double>(at<std::int64_t>(place));
  }
}

bool ValueReader::is_missing(std::size_t place) const {
  if (column_.is_missing != nullptr && column_.is_missing[place]) return true;
  if (column_.type == ColumnType::text) {
    const std::string_view text = text_at(place);
    return text.empty() || std::ranges::count(missing_texts_, text) > 0;
  }
  const double number = real_at(place);
  return std::isnan(number) || std::ranges::count(missing_numbers_, number) > 0;
}

void ValueReader::read_numbers(std::size_t begin, std::size_t end, Field& field) const {
  field.type = Field::Type::floats;
  for (std::size_t place = begin; place < end; ++place) {
    const std::optional<float> number =
        is_missing(place) ? std::numeric_limits<float>::quiet_NaN() : number_at(place);
    if (number) {
      field.floats.push_back(*number);
      continue;
    }
    // The feature finds the record damaged, so that `data.max_bad_records` applies.
    field.clear();
    field.type = Field::Type::texts;
    field.texts.push_back(text_at(place));
    return;
  }
}

std::optional<float> ValueReader::number_at(std::size_t place) const {
  switch (column_.type) {
    // By way of a double, a large integer would be rounded twice.
    case ColumnType::int64:
      return static_cast<float>(at<std::int64_t>(place));
    case ColumnType::uint64:
      return static_cast<float>(at<std::uint64_t>(place));
    case ColumnType::text:
      return parse_cell(text_at(place), DecimalMark::point);
    case ColumnType::time:
      throw InputError("holds a time where a number is wanted; give its feature a calendar");
    default:
      return static_cast<float>(real_at(place));
  }
}

std::string_view ValueReader::spell(std::size_t place, std::string& scratch) const {
  if (use_ == Key::Use::image && column_.type != ColumnType::text) {
    throw InputError(
        "does not hold the bytes of JPEG or PNG files; for pixels, use a number feature");
  }
  switch (column_.type) {
    case ColumnType::text:
      return use_ == Key::Use::category ? composed(text_at(place), scratch) : text_at(place);
    case ColumnType::time:
      spell_time(place, scratch);
      return scratch;
    case ColumnType::float32:
      spell_real(at<float>(place), scratch);
      break;
    case ColumnType::float64:
      spell_real(at<double>(place), scratch);
      break;
    case ColumnType::int64:
      spell_integer(at<std::int64_t>(place), scratch);
      break;
    case ColumnType::uint64:
      spell_integer(at<std::uint64_t>(place), scratch);
      break;
    case ColumnType::flag:
      scratch = real_at(place) != 0 ? "True" : "False";
      break;
  }
  if (class_by_value_.empty() || class_names_.contains(scratch)) return scratch;
  // The class may have been learnt from a file that spells it "1.0" or "true".
  const auto same = class_by_value_.find(real_at(place));
  return same != class_by_value_.end() ? same->second : scratch;
}

/// As pandas writes it, but whatever the column's unit and its other values are.
void ValueReader::spell_time(std::size_t place, std::string& text) const {
  namespace chrono = std::chrono;
  constexpr std::int64_t kNanoseconds = 1'000'000'000;
  constexpr chrono::sys_days kFirstDay = chrono::year(1) / 1 / 1;
  constexpr chrono::sys_days kLastDay = chrono::year(9999) / 12 / 31;
  const std::int64_t rate = column_.ticks_per_second;
  const auto ticks = at<std::int64_t>(place);
  const std::int64_t rest = ((ticks % rate) + rate) % rate;
  const chrono::sys_seconds time(chrono::seconds((ticks / rate) - (ticks % rate < 0 ? 1 : 0)));
  const chrono::sys_days day = chrono::floor<chrono::days>(time);
  if (day < kFirstDay || day > kLastDay)
    throw InputError("holds a time outside the years 1 to 9999");

  const chrono::year_month_day date(day);
  text.clear();
  const auto out = std::back_inserter(text);
  fmt::format_to(out, "{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                 static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
  if (time == day && rest == 0 && column_.utc_offsets == nullptr) return;
  const chrono::hh_mm_ss clock(time - day);
  fmt::format_to(out, " {:02}:{:02}:{:02}", clock.hours().count(), clock.minutes().count(),
                 clock.seconds().count());
  if (rest != 0) {
    fmt::format_to(out, ".{:09}", rest * (kNanoseconds / rate));
    while (text.ends_with("000")) text.resize(text.size() - 3);
  }
  if (column_.utc_offsets == nullptr) return;
  const chrono::hh_mm_ss offset(chrono::seconds(column_.utc_offsets[place]));
  fmt::format_to(out, "{}{:02}:{:02}", offset.is_negative() ? '-' : '+', offset.hours().count(),
                 offset.minutes().count());
  if (offset.seconds().count() != 0) fmt::format_to(out, ":{:02}", offset.seconds().count());
}

}  // namespace holdfast
