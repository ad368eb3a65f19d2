#include "data/formats/npy_header.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/formats/encoding.h"

namespace holdfast {
namespace {

constexpr std::size_t kMaxRank = 32;
constexpr std::uint64_t kMaxDataBytes = 1ULL << 60;

[[noreturn]] void refuse_as_damaged() { throw InputError("has a damaged NumPy header"); }

/// As much of Python's syntax as NumPy writes.
class Literal {
 public:
  explicit Literal(std::string_view text) : rest_(text) {}

  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void require(std::string_view token) {
    if (!take(token)) refuse_as_damaged();
  }

  std::string_view text() {
    if (!take("'")) require("\"");
    const std::size_t end = rest_.find_first_of("'\"");
    if (end == std::string_view::npos) refuse_as_damaged();
    const std::string_view result = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return result;
  }

  bool flag() {
    if (take("True")) return true;
    require("False");
    return false;
  }

  Shape shape() {
    Shape result;
    require("(");
    while (!take(")")) {
      std::int64_t& extent = result.emplace_back();
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc() || extent < 0 || result.size() > kMaxRank) refuse_as_damaged();
      rest_.remove_prefix(end - rest_.data());
      take("L");  // Python 2's long integers.
      take(",");
    }
    return result;
  }

 private:
  std::string_view rest_;
};

bool is_readable(const NpyType& type) {
  const bool is_word = std::has_single_bit(type.bytes) && type.bytes <= 8;
  switch (type.kind) {
    case 'b':
      return type.bytes == 1;
    case 'i':
    case 'u':
      return is_word;
    case 'f':
      return is_word && type.bytes > 1;
    default:
      return type.is_text() && type.bytes > 0;
  }
}

NpyType parse_type(Literal& literal) {
  if (literal.take("[")) {
    throw InputError("holds a structured array: save each of its fields as an array of its own");
  }
  const std::string_view name = literal.text();
  if (name.size() < 2 || name.find_first_of("<>|=") != 0) refuse_as_damaged();
  if (name[1] == 'O') {
    throw InputError(
        "holds pickled Python objects, such as lists of uneven length: save an array of numbers or "
        "strings");
  }
  std::uint32_t size = 0;
  const auto [end, error] = std::from_chars(name.data() + 2, name.data() + name.size(), size);
  const NpyType type{.kind = name[1],
                     .bytes = std::size_t{size} * (name[1] == 'U' ? 4 : 1),
                     .is_big_endian = name[0] == '>'};
  if (error != std::errc() || end != name.data() + name.size() || !is_readable(type)) {
    throw InputError(fmt::format(
        "has the dtype \"{}\": convert it to booleans, integers, floats of at most 64 bits or "
        "strings",
        printable(name)));
  }
  return type;
}

/// Takes the magic, the version and the length off `head`, and returns the dictionary.
std::string_view dictionary_of(std::string_view head) {
  if (!head.starts_with(kNpyMagic)) throw InputError("is not a NumPy array");
  constexpr std::size_t kLengthAt = kNpyMagic.size() + 2;
  constexpr const char* kCutShort = "is truncated: it ends in its NumPy header";
  if (head.size() < kLengthAt + 4) throw InputError(kCutShort);
  const int version = static_cast<unsigned char>(head[kNpyMagic.size()]);
  if (version < 1 || version > 3) {
    throw InputError(fmt::format("has NumPy's format {}, and only 1 to 3 are known", version));
  }
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  std::size_t length = 0;
  std::memcpy(&length, &head[kLengthAt], length_bytes);
  const std::size_t begin = kLengthAt + length_bytes;
  if (begin + length > kMaxNpyHeaderBytes) {
    throw InputError(fmt::format("has a NumPy header of over {} KiB", kMaxNpyHeaderBytes >> 10));
  }
  if (begin + length > head.size()) throw InputError(kCutShort);
  return head.substr(begin, length);
}

std::uint64_t count_data_bytes(const NpyHeader& header) {
  // An extent of 0 must not hide others whose product overflows.
  std::uint64_t bytes = header.type.bytes;
  for (const std::int64_t extent : header.shape) {
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes) ||
        bytes > kMaxDataBytes) {
      refuse_as_damaged();
    }
  }
  return std::ranges::count(header.shape, 0) > 0 ? 0 : bytes;
}

struct Half {
  std::uint16_t bits;

  explicit operator float() const {
    const int exponent = (bits >> 10U) & 0x1F;
    const auto fraction = static_cast<float>(bits & 0x3FFU);
    float magnitude =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
    if (exponent == 0x1F) magnitude = fraction == 0 ? INFINITY : NAN;
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }
};

template <class Element, class Value>
void convert(bool is_big_endian, std::string_view elements, std::span<Value> values) {
  static_assert(std::endian::native == std::endian::little);
  const auto run = [&](auto reorder) {
#pragma omp simd
    for (std::size_t i = 0; i < values.size(); ++i) {
      Element element;
      std::memcpy(&element, &elements[i * sizeof(Element)], sizeof(Element));
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number
      values[i] = static_cast<Value>(reorder(element));
    }
  };
  if (!is_big_endian) return run([](Element element) { return element; });
  run([](Element element) {
    auto bytes = std::bit_cast<std::array<char, sizeof(Element)>>(element);
    std::ranges::reverse(bytes);
    return std::bit_cast<Element>(bytes);
  });
}

template <class Value>
void convert_integers(const NpyType& type, std::string_view elements, std::span<Value> values) {
  const auto as = [&]<class Signed>(Signed /*tag*/) {
    if (type.kind == 'i') return convert<Signed>(type.is_big_endian, elements, values);
    convert<std::make_unsigned_t<Signed>>(type.is_big_endian, elements, values);
  };
  if (type.bytes == 1) return as(std::int8_t{});
  if (type.bytes == 2) return as(std::int16_t{});
  if (type.bytes == 4) return as(std::int32_t{});
  as(std::int64_t{});
}

}  // namespace

NpyHeader parse_npy_header(std::string_view head) {
  const std::string_view dictionary = dictionary_of(head);
  Literal literal(dictionary);
  std::optional<NpyType> type;
  std::optional<bool> is_fortran_order;
  std::optional<Shape> shape;
  literal.require("{");
  while (!literal.take("}")) {
    const std::string_view key = literal.text();
    literal.require(":");
    if (key == "descr") {
      type = parse_type(literal);
    } else if (key == "fortran_order") {
      is_fortran_order = literal.flag();
    } else if (key == "shape") {
      shape = literal.shape();
    } else {
      refuse_as_damaged();
    }
    literal.take(",");
  }
  if (!type || !is_fortran_order || !shape) refuse_as_damaged();
  NpyHeader header{.type = *type,
                   .is_fortran_order = *is_fortran_order && shape->size() > 1,
                   .shape = *shape,
                   .header_bytes = (dictionary.data() - head.data()) + dictionary.size()};
  header.data_bytes = count_data_bytes(header);
  return header;
}

std::string to_string(const NpyType& type) {
  if (type.is_text()) return "text";
  if (type.kind == 'b') return "bool";
  const char* name = type.kind == 'f' ? "float" : type.kind == 'i' ? "int" : "uint";
  return fmt::format("{}{}", name, 8 * type.bytes);
}

void convert_elements(const NpyType& type, std::string_view elements, std::span<float> values) {
  if (type.kind != 'f') return convert_integers(type, elements, values);
  if (type.bytes == 2) return convert<Half>(type.is_big_endian, elements, values);
  if (type.bytes == 4) return convert<float>(type.is_big_endian, elements, values);
  convert<double>(type.is_big_endian, elements, values);
}

void convert_elements(const NpyType& type, std::string_view elements, std::span<double> values) {
  if (type.kind != 'f') return convert_integers(type, elements, values);
  convert<double>(type.is_big_endian, elements, values);
}

void convert_elements(const NpyType& type, std::string_view elements,
                      std::span<std::int64_t> values) {
  convert_integers(type, elements, values);
}

void append_element(const NpyType& type, std::string_view element, std::string& text) {
  const std::size_t begin = text.size();
  if (type.kind == 'S') {
    text += element;
  } else {
    for (char32_t unit = 0; element.size() >= sizeof unit; element.remove_prefix(sizeof unit)) {
      std::memcpy(&unit, element.data(), sizeof unit);
      append_utf8(type.is_big_endian ? __builtin_bswap32(unit) : unit, text);
    }
  }
  while (text.size() > begin && text.back() == '\0') text.pop_back();
}

}  // namespace holdfast
