#include "data/arrow/column_builder.h"

#include <arrow/extension_type.h>
#include <arrow/type_traits.h>
#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <sstream>
#include <utility>

#include "data/arrow/source_file.h"
#include "data/limits.h"

namespace holdfast {
namespace {

namespace date = arrow_vendored::date;
using Id = arrow::Type;
using Type = ColumnView::Type;

constexpr std::int64_t kSecondsInDay = 86'400;

std::int64_t ticks_per_second(const arrow::DataType& type) {
  // In the order of arrow::TimeUnit.
  constexpr std::array<std::int64_t, 4> kRates{1, 1'000, 1'000'000, 1'000'000'000};
  if (const auto* stamp = dynamic_cast<const arrow::TimestampType*>(&type)) {
    return kRates.at(stamp->unit());
  }
  if (const auto* time = dynamic_cast<const arrow::TimeType*>(&type))
    return kRates.at(time->unit());
  return type.id() == Id::DATE64 ? 1'000 : 1;
}

/// In seconds, for a zone such as "UTC" or "+02:00", which needs no database of zones.
std::optional<std::int64_t> fixed_offset_of(const std::string& zone) {
  if (zone == "UTC") return 0;
  std::istringstream text(zone);
  std::chrono::minutes offset{};
  std::chrono::minutes unused{};
  if (zone.find_first_of("+-") != 0) return std::nullopt;
  date::from_stream(text, "%Ez", unused, static_cast<std::string*>(nullptr), &offset);
  return std::chrono::seconds(offset).count();
}

/// The library knows no change of the clocks after 2037, so a later year takes those of the last
/// one whose days have the same weekdays.
std::int64_t offset_at(const date::time_zone& zone, std::int64_t seconds) {
  constexpr date::year kLastKnown(2037);
  constexpr std::int64_t kFarthest = 20'000LL * 365 * kSecondsInDay;
  const date::sys_seconds time(std::chrono::seconds(std::clamp(seconds, -kFarthest, kFarthest)));
  const date::year year = date::year_month_day(date::floor<date::days>(time)).year();
  date::days shift(0);
  for (date::year known = kLastKnown; year > kLastKnown; --known) {
    shift = date::sys_days(year / 3 / 1) - date::sys_days(known / 3 / 1);
    if (shift.count() % 7 == 0) break;
  }
  return zone.get_info(time - shift).offset.count();
}

bool is_uuid(const arrow::DataType& type) {
  const auto* extension = dynamic_cast<const arrow::ExtensionType*>(&type);
  return extension != nullptr && extension->extension_name() == "arrow.uuid";
}

}  // namespace

const arrow::DataType& value_type_of(const arrow::DataType& type) {
  if (const auto* dictionary = dynamic_cast<const arrow::DictionaryType*>(&type)) {
    return value_type_of(*dictionary->value_type());
  }
  const auto* extension = dynamic_cast<const arrow::ExtensionType*>(&type);
  return extension != nullptr ? value_type_of(*extension->storage_type()) : type;
}

std::optional<Type> view_type_of(const arrow::DataType& type) {
  const Id::type id = value_type_of(type).id();
  if (id == Id::BOOL) return Type::flag;
  if (id == Id::UINT64) return Type::uint64;
  if (id == Id::NA || arrow::is_integer(id)) return Type::int64;
  if (arrow::is_floating(id)) return id == Id::DOUBLE ? Type::float64 : Type::float32;
  if (id == Id::TIMESTAMP || arrow::is_date(id)) return Type::time;
  if (arrow::is_base_binary_like(id) || arrow::is_binary_view_like(id) || arrow::is_decimal(id) ||
      arrow::is_time(id) || id == Id::FIXED_SIZE_BINARY) {
    return Type::text;
  }
  return std::nullopt;
}

ColumnInfo describe_column(std::string name, const arrow::Field& field, bool has_lists) {
  const std::optional<Type> type = view_type_of(*field.type());
  ColumnInfo column{
      .name = std::move(name),
      .has_lists = has_lists,
      .has_texts = type == Type::text && !arrow::is_decimal(value_type_of(*field.type()).id())};
  if (!type) column.unfit_type = field.type()->ToString();
  // Its integers count months or days, and would pass for other values.
  if (field.metadata() &&
      field.metadata()->Get("ARROW:extension:name").ValueOr("") == "pandas.period") {
    column.unfit_type = "pandas.period, which to_timestamp() makes dates of";
  }
  return column;
}

ColumnBuilder::ColumnBuilder(const arrow::DataType& type, int depth, std::size_t most_bytes)
    : id_(value_type_of(type).id()),
      type_(view_type_of(type).value_or(Type::text)),
      depth_(depth),
      most_bytes_(std::min<std::size_t>(most_bytes, kMaxRecordBytes)),
      is_uuid_(is_uuid(type)),
      is_plain_(arrow::is_integer(id_) || (type_ == Type::text && !arrow::is_decimal(id_) &&
                                           !arrow::is_time(id_) && !is_uuid_)),
      ticks_per_second_(ticks_per_second(value_type_of(type))) {
  const arrow::DataType* values = &value_type_of(type);
  if (const auto* decimal = dynamic_cast<const arrow::DecimalType*>(values)) {
    scale_ = decimal->scale();
  }
  const auto* stamp = dynamic_cast<const arrow::TimestampType*>(values);
  if (stamp != nullptr && !stamp->timezone().empty()) {
    fixed_offset_ = fixed_offset_of(stamp->timezone());
    if (!fixed_offset_) zone_ = date::locate_zone(stamp->timezone());
  }
  clear();
}

void ColumnBuilder::clear() {
  is_missing_.clear();
  has_missing_ = false;
  flags_.clear();
  integers_.clear();
  floats_.clear();
  doubles_.clear();
  dictionary_ = nullptr;
  codes_.clear();
  letters_.clear();
  text_edges_.assign(1, 0);
  utc_offsets_.clear();
  list_offsets_.assign(1, 0);
  innermost_.clear();
  list_begin_ = 0;
}

ColumnView ColumnBuilder::view() const {
  ColumnView view{.type = arrow::is_decimal(id_) ? Type::decimal : type_,
                  .values = integers_.data(),
                  .is_missing = has_missing_ ? is_missing_.data() : nullptr,
                  .text_begins = text_edges_.data(),
                  .text_ends = text_edges_.data() + 1,
                  .dictionary = dictionary_,
                  .ticks_per_second = ticks_per_second_,
                  .utc_offsets = utc_offsets_.empty() ? nullptr : utc_offsets_.data(),
                  .list_offsets = depth_ > 0 ? list_offsets_.data() : nullptr,
                  .innermost = depth_ > 1 ? innermost_.data() : nullptr};
  if (type_ == Type::flag) view.values = flags_.data();
  if (type_ == Type::float32) view.values = floats_.data();
  if (type_ == Type::float64) view.values = doubles_.data();
  if (type_ == Type::text) view.values = letters_.data();
  if (dictionary_ != nullptr) view.values = codes_.data();
  return view;
}

void ColumnBuilder::add_missing() {
  if (type_ == Type::text) {
    add_text({});
  } else if (type_ == Type::float32) {
    add_float(0);
  } else if (type_ == Type::float64) {
    add_double(0);
  } else {
    add_integer(0);
  }
  is_missing_.back() = 1;
  has_missing_ = true;
}

void ColumnBuilder::add_float(float number) {
  floats_.push_back(number);
  is_missing_.push_back(0);
}

void ColumnBuilder::add_double(double number) {
  doubles_.push_back(number);
  is_missing_.push_back(0);
}

void ColumnBuilder::spell_codes() {
  if (dictionary_ == nullptr) return;
  const TextDictionary& dictionary = *std::exchange(dictionary_, nullptr);
  const std::vector<std::uint8_t> lacks = std::exchange(is_missing_, {});
  for (std::size_t i = 0; i < codes_.size(); ++i)
    add_text(lacks[i] != 0 ? "" : dictionary.at(codes_[i]));
  is_missing_ = lacks;
}

void ColumnBuilder::refuse_size() const {
  throw Error(fmt::format("a few of its rows take more than {} bytes", most_bytes_));
}

void ColumnBuilder::check_size() const {
  if (is_missing_.size() > most_bytes_ / sizeof(std::int64_t)) refuse_size();
}

void ColumnBuilder::end_list() {
  const std::int64_t length = size() - std::exchange(list_begin_, size());
  list_length_ = list_length_.value_or(length) == length ? length : ColumnView::kRagged;
}

void ColumnBuilder::end_row() {
  list_offsets_.push_back(size());
  innermost_.push_back(std::exchange(list_length_, std::nullopt).value_or(0));
}

void ColumnBuilder::add_special(std::int64_t number) {
  if (arrow::is_decimal(id_)) return add_text(arrow::Decimal128(number).ToString(scale_));
  if (type_ == Type::time) return add_time(id_ == Id::DATE32 ? number * kSecondsInDay : number);
  if (arrow::is_time(id_)) {
    const std::int64_t seconds = number / ticks_per_second_;
    std::string text =
        fmt::format("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if (const std::int64_t rest = number % ticks_per_second_) {
      text += fmt::format("{}", ticks_per_second_ + rest).replace(0, 1, ".");
    }
    return add_text(text);
  }
  if (id_ == Id::HALF_FLOAT) {
    return add_float(arrow::util::Float16::FromBits(static_cast<std::uint16_t>(number)).ToFloat());
  }
  if (type_ == Type::flag) {
    flags_.push_back(number != 0 ? 1 : 0);
  } else {
    integers_.push_back(number);
  }
  is_missing_.push_back(0);
}

void ColumnBuilder::add_special(std::string_view bytes) {
  const auto* const data = reinterpret_cast<const std::uint8_t*>(bytes.data());
  if (is_uuid_ && bytes.size() == 16) {
    std::string text = fmt::format("{:02x}", fmt::join(data, data + bytes.size(), ""));
    for (const std::size_t dash : {8, 13, 18, 23}) text.insert(dash, "-");
    add_text(text);
  } else if (id_ == Id::HALF_FLOAT && bytes.size() == 2) {
    add_float(arrow::util::Float16::FromLittleEndian(data).ToFloat());
  } else if (arrow::is_decimal(id_)) {
    const auto length = static_cast<std::int32_t>(bytes.size());
    add_text(checked(arrow::Decimal256::FromBigEndian(data, length)).ToString(scale_));
  } else {
    add_missing();
  }
}

/// Calendar features take the local time, as they do from pandas' CSV.
void ColumnBuilder::add_time(std::int64_t ticks) {
  if (zone_ != nullptr || fixed_offset_) {
    utc_offsets_.push_back(fixed_offset_ ? *fixed_offset_
                                         : offset_at(*zone_, ticks / ticks_per_second_));
    if (__builtin_add_overflow(ticks, utc_offsets_.back() * ticks_per_second_, &ticks)) {
      throw Error("a time is too far from 1970 for its unit");
    }
  }
  integers_.push_back(ticks);
  is_missing_.push_back(0);
}

}  // namespace holdfast
