#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "data/formats/short_text.h"

namespace holdfast {

/// What a table writes before a fraction. Where that is `unknown` either will do, but not in a
/// number such as 1,234, whose mark could also set off thousands.
enum class DecimalMark : std::uint8_t { point, comma, unknown };

/// Nothing unless all of `text` is a number. NaN and infinities are numbers. For float and double.
template <class Real = float>
std::optional<Real> parse_number(std::string_view text, DecimalMark mark = DecimalMark::point);

/// What parse_number gives, if `text` is a plain decimal of up to eight characters and a sign, as
/// most numbers in tables are. NaN for any other text. It works on all the digits at once.
template <class Real = float>
[[gnu::always_inline]] inline Real parse_short_number(std::string_view text, DecimalMark mark) {
  static constexpr std::array<Real, 8> kPowersOfTen{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7};
  constexpr Real kOther = std::numeric_limits<Real>::quiet_NaN();
  using Bits = std::conditional_t<std::is_same_v<Real, float>, std::uint32_t, std::uint64_t>;
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  if (text.empty()) return kOther;
  const auto sign = static_cast<Bits>(text.front() == '-');
  text.remove_prefix(sign);
  if (text.empty() || text.size() > 8) return kOther;

  // A byte for each digit, after as many leading zeros as make eight.
  std::uint64_t digits = (short_text_bits(text) ^ (kOnes * '0')) << (64 - (8 * text.size()));
  std::size_t decimals = 0;
  if (const std::uint64_t others = ((digits + (kOnes * 0x76)) | digits) & (kOnes * 0x80)) {
    decimals = std::countl_zero(others) / 8;
    const char letter = text[text.size() - 1 - decimals];
    if (mark == DecimalMark::unknown || letter != (mark == DecimalMark::point ? '.' : ',') ||
        (others & (others - 1)) != 0 || text.size() == 1) {
      return kOther;
    }
    const std::uint64_t before_mark = (others >> 7U) - 1;
    digits = ((digits & before_mark) << 8U) | (digits & (~before_mark << 8U));
  }
  digits = ((digits * 10) + (digits >> 8U)) & 0x00FF00FF00FF00FF;
  digits = ((digits * 100) + (digits >> 16U)) & 0x0000FFFF0000FFFF;
  const auto whole = static_cast<std::int32_t>((digits * 10'000) + (digits >> 32U));
  // Beside a mark there are seven digits at most, which a float holds exactly: one rounding in all.
  const Real size = static_cast<Real>(whole) / kPowersOfTen[decimals];
  return std::bit_cast<Real>(std::bit_cast<Bits>(size) | (sign << ((8 * sizeof(Bits)) - 1)));
}

inline constexpr std::array<std::string_view, 5> kCurrencies{"$", "£", "€", "¥", "₹"};

/// A number as a spreadsheet shows it, such as -1,234.5, (12 €) or 7,5 %, taken apart.
struct NumberParts {
  /// From the first digit to the last.
  std::string_view digits;
  bool is_negative = false;
  bool is_percent = false;
  /// One of kCurrencies, or empty.
  std::string_view currency;
  /// The mark that it has, or that its thousands separators imply. 1,234 has the mark `comma`.
  DecimalMark mark = DecimalMark::unknown;
  bool has_thousands = false;
  /// Its mark may as well set off thousands.
  bool is_ambiguous = false;

  /// For float and double.
  template <class Real>
  Real value(bool mark_sets_off_thousands = false) const;
};

/// The result points into `cell`.
std::optional<NumberParts> number_parts(std::string_view cell);

/// 1 or 0 for yes and no, y and n, t and f, true and false, in any case.
std::optional<bool> parse_flag(std::string_view cell);

/// What a column's cells may mean.
struct NumberStyle {
  DecimalMark mark = DecimalMark::point;
  /// The other mark is known to set off thousands, even in 1,234.
  bool has_thousands = false;
  bool takes_flags = true;
  bool takes_percent = true;
  bool takes_currency = true;
  /// As `TableSpec::literal` says: only bare numbers, true and false.
  bool is_literal = false;
};

/// Also reads what people write for numbers: all that `number_parts` and `parse_flag` do, and NaN
/// for a usual word for no value. For float and double.
template <class Real>
std::optional<Real> parse_cell(std::string_view cell, const NumberStyle& style);

/// For a text with no column to go by, so "1,234" is refused where the mark is a point.
std::optional<float> parse_cell(std::string_view cell, DecimalMark mark);

/// The mark of a cell that can only be read one way, such as 12,5 or 1,234.5; otherwise `unknown`.
DecimalMark evident_mark(std::string_view cell);

/// Whether `cell` is a number with thousands separators, a unit or a currency sign.
bool is_dressed_number(std::string_view cell);

/// Why parse_cell refuses `cell`, and what to do about it. It follows "which".
std::string why_not_a_number(std::string_view cell, const NumberStyle& style);

/// `text` in quotes, shortened and safe to print.
std::string quoted_excerpt(std::string_view text);

}  // namespace holdfast
