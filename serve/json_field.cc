#include "serve/json_field.h"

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

using Kind = JsonValue::Kind;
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
  const bool is_sound = value.kind == Kind::text && letters.size() % 4 != 1 &&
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
bool keep_numbers(JsonValues values, Field& field) {
  if (!std::ranges::all_of(values,
                           [](const JsonValue* value) { return value->kind == Kind::number; })) {
    return false;
  }
  for (const JsonValue* value : values) {
    if (const auto whole = integer_in<std::int64_t>(value->spelling()))
      field.integers.push_back(*whole);
    const float number = parse_number(value->spelling()).value_or(0);
    if (std::isfinite(number) &&
        parse_real(fmt::format("{}", number)) == parse_real(value->spelling())) {
      field.floats.push_back(number);
    }
  }
  if (field.integers.size() == values.size()) {
    field.type = Field::Type::integers;
    field.floats.clear();
  } else if (field.floats.size() == values.size()) {
    field.type = Field::Type::floats;
    field.integers.clear();
  } else {
    field.clear();
  }
  return field.type != Field::Type::absent;
}

}  // namespace

bool FieldMaker::is_missing(const JsonValue& value) const {
  return !value.is_container() &&
         (value.spelling().empty() || std::ranges::count(missing_, value.spelling()) > 0);
}

float FieldMaker::number_of(const JsonValue& value) const {
  if (value.is_container()) throw InputError("holds a list or an object where a number belongs");
  if (is_missing(value)) return std::numeric_limits<float>::quiet_NaN();
  const float short_number = parse_short_number(value.spelling(), DecimalMark::point);
  if (!std::isnan(short_number)) return short_number;
  if (const auto number = parse_cell(value.spelling(), DecimalMark::point)) return *number;
  throw InputError(
      fmt::format("holds {}, which is not a number", quoted_excerpt(value.spelling())));
}

std::string_view FieldMaker::text_of(const JsonValue& value, Key::Use use) {
  if (const JsonValue* bytes = value.find(kBytesMember))
    return texts_.emplace_back(from_base64(*bytes));
  if (value.is_container()) throw InputError("holds an object where a text belongs");
  if (is_missing(value)) return "";
  return use == Key::Use::category ? composed(value.spelling(), texts_.emplace_back())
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

void FieldMaker::make(JsonValues values, Key::Use use, Field& field) {
  if (values.empty() || (values.size() == 1 && is_missing(*values[0]))) return;
  const bool is_object = values.size() == 1 && values[0]->kind == Kind::object;
  if (is_object && (use == Key::Use::number ||
                    (use == Key::Use::id && values[0]->find(kBytesMember) == nullptr))) {
    make_sparse(*values[0], field);
  } else if (use == Key::Use::number) {
    field.type = Field::Type::floats;
    for (const JsonValue* value : values) field.floats.push_back(number_of(*value));
  } else if (use != Key::Use::text || !keep_numbers(values, field)) {
    field.type = Field::Type::texts;
    for (const JsonValue* value : values) field.texts.push_back(text_of(*value, use));
  }
}

void FieldMaker::make_image(const JsonValue& value, const ImageFeature& image, Field& field) {
  if (is_missing(value)) return;
  const JsonValue* const bytes = value.kind == Kind::text ? &value : value.find(kBytesMember);
  if (bytes == nullptr && value.kind != Kind::list) {
    throw InputError(R"(is not an image: write {"b64": "..."} with a JPEG or PNG file)");
  }
  field.type = Field::Type::texts;
  field.texts.push_back(
      texts_.emplace_back(bytes != nullptr ? from_base64(*bytes) : png_of(value, image)));
}

// As a file, pixels are converted and resized as any other image is.
std::string FieldMaker::png_of(const JsonValue& lists, const ImageFeature& image) const {
  Shape shape = lists.nesting();
  const Shape own{image.height, image.width, image.channels};
  const bool is_even = lists.has_shape(shape) && element_count(shape) > 0;
  if (shape.size() == 1 && element_count(shape) == element_count(own)) shape = own;
  if (shape.size() == 2) shape.push_back(1);
  if (!is_even || shape.size() != 3 || shape.back() > 4) {
    throw InputError(
        fmt::format("is not an image: its lists must have a shape like {}", to_string(own)));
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
