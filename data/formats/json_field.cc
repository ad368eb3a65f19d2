#include "data/formats/json_field.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/features/packer.h"
#include "data/formats/encoding.h"
#include "data/formats/numbers.h"
#include "data/formats/pixels.h"

namespace holdfast {
namespace {

using JsonValues = std::span<const JsonValue* const>;

constexpr std::string_view kBytesMember = "b64";

template <class Integer>
std::optional<Integer> integer_in(std::string_view text) {
  Integer number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// Takes either base64 alphabet, with or without padding and line breaks.
std::string from_base64(const JsonValue& value) {
  std::string letters(value.spelling());
  std::erase_if(letters, [](char letter) { return letter == '\n' || letter == '\r'; });
  std::ranges::replace(letters, '-', '+');
  std::ranges::replace(letters, '_', '/');
  letters.erase(letters.find_last_not_of('=') + 1);
  const std::size_t size = letters.size() * 3 / 4;
  const bool is_sound = value.kind == JsonValue::Kind::text && letters.size() % 4 != 1 &&
                        letters.find_first_of("= \t") == std::string::npos;
  letters.append((4 - (letters.size() % 4)) % 4, 'A');
  std::string bytes(letters.size() / 4 * 3, '\0');
  if (!is_sound || EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(letters.data()),
                                   static_cast<int>(letters.size())) < 0) {
    throw InputError("is not base64");
  }
  bytes.resize(size);
  return bytes;
}

/// Numbers that are passed through stay numbers, unless that would change them.
bool keep_numbers(JsonValues values, const Key& key, Field& field) {
  const auto is_number = [](const JsonValue* value) {
    return value->kind == JsonValue::Kind::number;
  };
  if (!std::ranges::all_of(values, is_number)) return false;
  for (const JsonValue* value : values) {
    const std::string_view spelling = value->spelling();
    if (const auto whole = integer_in<std::int64_t>(spelling)) field.integers.push_back(*whole);
    const float number = parse_number(spelling).value_or(0);
    const std::optional<double> real = parse_real(spelling);
    if (!real || !std::isfinite(number)) continue;
    if (parse_real(fmt::format("{}", number)) == real) field.floats.push_back(number);
    const bool is_integer = spelling.find_first_of(".eE") == std::string_view::npos;
    if (key.takes_doubles && (!is_integer || std::abs(*real) < 0x1p53)) {
      field.doubles.push_back(*real);
    }
  }
  const auto choose = [&](auto& numbers, Field::Type type) {
    if (field.type == Field::Type::absent && numbers.size() == values.size()) {
      field.type = type;
    } else {
      numbers.clear();
    }
  };
  choose(field.integers, Field::Type::integers);
  choose(field.doubles, Field::Type::doubles);
  choose(field.floats, Field::Type::floats);
  return field.type != Field::Type::absent;
}

bool is_list(const JsonValue& value) { return value.kind == JsonValue::Kind::list; }

bool holds_lists(const JsonValue& value) {
  if (!is_list(value)) return false;
  for (const JsonValue& item : value) {
    if (is_list(item)) return true;
  }
  return false;
}

void check_innermost(const Shape& nesting, const Key& key) {
  if (key.innermost <= 1) return;
  Shape axes = nesting;
  std::erase(axes, 1);
  if (axes.size() < 2 || axes.back() == key.innermost) return;
  throw InputError(fmt::format("has the shape {}, but its feature's last axis is {}",
                               to_string(nesting), key.innermost));
}

}  // namespace

bool FieldMaker::is_bytes(const JsonValue& value) { return value.find(kBytesMember) != nullptr; }

bool FieldMaker::is_group(const JsonValue& value) {
  return value.kind == JsonValue::Kind::object && value.size > 0 && !is_bytes(value) &&
         !integer_in<std::uint64_t>((*value.begin()).spelling());
}

bool FieldMaker::is_missing(const JsonValue& value) const {
  return !value.is_container() && (value.spelling().empty() || markers_.has_text(value.spelling()));
}

template <class Real>
Real FieldMaker::number_of(const JsonValue& value, const Key* key) const {
  using Limits = std::numeric_limits<Real>;
  if (value.kind == JsonValue::Kind::number && markers_.empty()) {
    const Real number = parse_short_number<Real>(value.spelling(), DecimalMark::point);
    if (!std::isnan(number)) return number;
  }
  if (value.is_container()) throw InputError("holds a list or an object where a number belongs");
  if (is_missing(value)) return Limits::quiet_NaN();
  std::optional<Real> number;
  if (value.kind == JsonValue::Kind::text) {
    const NumberClues column =
        clues_ != nullptr && key != nullptr ? clues_->of(key->name) : kUnseenTexts;
    number = number_in_text<Real>(value.spelling(), column, spec_);
  } else {
    number = parse_short_number<Real>(value.spelling(), DecimalMark::point);
    if (std::isnan(*number))
      number = parse_cell<Real>(value.spelling(), {.is_literal = spec_.literal});
  }
  if (!number) {
    throw InputError(
        fmt::format("holds {}, which is not a number", quoted_excerpt(value.spelling())));
  }
  if (markers_.has_number(*number)) return Limits::quiet_NaN();
  // JsonTree gives Infinity as a number that is too large for a float.
  const bool is_infinite = std::isinf(static_cast<float>(*number));
  return is_infinite ? std::copysign(Limits::infinity(), *number) : *number;
}

std::string_view FieldMaker::text_of(const JsonValue& value, const Key& key) {
  if (const JsonValue* bytes = value.find(kBytesMember))
    return texts_.emplace_back(from_base64(*bytes));
  if (value.is_container()) throw InputError("holds an object where a text belongs");
  if (is_missing(value)) return "";
  // As a text, 1e5 could be a code.
  if (key.takes_doubles && value.kind == JsonValue::Kind::number &&
      value.spelling().find_first_of("eE") != std::string_view::npos) {
    return texts_.emplace_back(fmt::format("{}", parse_real(value.spelling()).value_or(0)));
  }
  return key.use == Key::Use::category ? composed(value.spelling(), texts_.emplace_back())
                                       : value.spelling();
}

void FieldMaker::make_sparse(const JsonValue& object, Field& field) const {
  if (object.size == 0) throw InputError("is an empty object; write null for no value");
  field.type = Field::Type::floats;
  field.is_sparse = true;
  object.for_each_member([&](std::string_view name, const JsonValue& value) {
    const std::optional<std::uint64_t> index = integer_in<std::uint64_t>(name);
    if (!index) {
      throw InputError(fmt::format("is an object with the member {}, which is not an index",
                                   quoted_excerpt(name)));
    }
    field.indices.push_back(*index);
    field.floats.push_back(number_of(value));
  });
}

// Lists that are nested otherwise than the feature would be misread without a word.
void FieldMaker::check_steps(const JsonValue& steps, const Key& key) const {
  Shape nesting;
  for (const JsonValue& step : steps) {
    if (is_list(step) ? step.size == 0 : is_missing(step)) continue;
    if (nesting.empty()) {
      nesting = step.nesting();
      nesting.insert(nesting.begin(), static_cast<std::int64_t>(steps.length()));
    }
    if (!step.has_shape(nesting, 1)) throw InputError("holds lists of unequal length or depth");
  }
  check_innermost(nesting, key);
}

void FieldMaker::make(const JsonValue& value, const Key& key, Field& field) {
  if (key.use == Key::Use::image) return make_image(value, std::nullopt, field);
  leaves_.clear();
  if (holds_lists(value)) {
    if (key.use == Key::Use::number) check_steps(value, key);
    for (const JsonValue& step : value) {
      step.flatten(leaves_);
      field.step_ends.push_back(static_cast<std::uint32_t>(leaves_.size()));
    }
  } else {
    value.flatten(leaves_);
  }
  make(leaves_, key, field);
  if (field.type == Field::Type::absent) field.step_ends.clear();
}

void FieldMaker::make(JsonValues values, const Key& key, Field& field) {
  if (values.empty() || (values.size() == 1 && is_missing(*values[0]))) return;
  const Key::Use use = key.use;
  const bool is_object = values.size() == 1 && values[0]->kind == JsonValue::Kind::object;
  if (is_object && (use == Key::Use::number || (use == Key::Use::id && !is_bytes(*values[0])))) {
    make_sparse(*values[0], field);
  } else if (use == Key::Use::number && key.takes_doubles) {
    field.type = Field::Type::doubles;
    for (const JsonValue* value : values) field.doubles.push_back(number_of<double>(*value, &key));
  } else if (use == Key::Use::number) {
    field.type = Field::Type::floats;
    for (const JsonValue* value : values) field.floats.push_back(number_of(*value, &key));
  } else if (use != Key::Use::text || !keep_numbers(values, key, field)) {
    field.type = Field::Type::texts;
    for (const JsonValue* value : values) field.texts.push_back(text_of(*value, key));
  }
}

void FieldMaker::make_image(const JsonValue& value, const std::optional<Shape>& shape,
                            Field& field) {
  if (is_missing(value)) return;
  const JsonValue* const bytes =
      value.kind == JsonValue::Kind::text ? &value : value.find(kBytesMember);
  if (bytes == nullptr && value.kind != JsonValue::Kind::list) {
    throw InputError(R"(is not an image: write {"b64": "..."} with a JPEG or PNG file)");
  }
  field.type = Field::Type::texts;
  field.texts.push_back(
      texts_.emplace_back(bytes != nullptr ? from_base64(*bytes) : png_of(value, shape)));
}

// As a file, pixels are converted and resized as any other image is.
std::string FieldMaker::png_of(const JsonValue& lists, const std::optional<Shape>& own) const {
  Shape shape = lists.nesting();
  const bool is_even = lists.has_shape(shape) && element_count(shape) > 0;
  if (own && shape.size() == 1 && element_count(shape) == element_count(*own)) shape = *own;
  if (shape.size() == 2) shape.push_back(1);
  if (!is_even || shape.size() != 3 || shape.back() > 4) {
    throw InputError(fmt::format("is not an image: its lists must have a shape like {}",
                                 own ? to_string(*own) : "[height, width, channels]"));
  }
  constexpr std::int64_t kLongestSide = 1'000'000;  // libpng's limit
  if (std::ranges::max(shape) > kLongestSide) {
    throw InputError(fmt::format("has a side of more than {}", counted(kLongestSide, "pixel")));
  }
  Pixels pixels{.height = static_cast<std::size_t>(shape[0]),
                .width = static_cast<std::size_t>(shape[1]),
                .channels = static_cast<std::size_t>(shape[2])};
  std::vector<const JsonValue*> leaves;
  lists.flatten(leaves);
  for (const JsonValue* leaf : leaves) {
    const float sample = number_of(*leaf);
    if (!(sample >= 0 && sample <= 255 && sample == std::floor(sample))) {
      throw InputError(
          fmt::format("holds {}, but pixels are whole numbers from 0 to 255, unscaled", sample));
    }
    pixels.samples.push_back(static_cast<std::uint8_t>(sample));
  }
  return encode_png(pixels);
}

}  // namespace holdfast
