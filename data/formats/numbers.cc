#include "data/formats/numbers.h"

#include <fast_float/fast_float.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "data/formats/missing.h"

namespace holdfast {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kNotFound = std::string_view::npos;
constexpr std::string_view kMinus = "\u2212";

bool is_decimal_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::size_t leading_digits(std::string_view text) {
  return std::ranges::find_if_not(text, is_decimal_digit) - text.begin();
}

char letter_of(DecimalMark mark) { return mark == DecimalMark::comma ? ',' : '.'; }
DecimalMark mark_of(char letter) { return letter == ',' ? DecimalMark::comma : DecimalMark::point; }

std::string_view without_sign(std::string_view text) {
  return text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

/// How a number sets off its thousands.
struct DigitGroups {
  std::string_view separator;
  std::size_t separators = 0;
  /// The mark before its fraction, or 0.
  char decimal = 0;

  bool uses_a_mark() const { return separator == "," || separator == "."; }
  bool is_ambiguous() const { return uses_a_mark() && separators == 1 && decimal == 0; }
};

/// For 1 to 3 digits, then groups of 3 and perhaps a fraction. India writes 12,34,567.
std::optional<DigitGroups> groups_in(std::string_view text) {
  constexpr std::array<std::string_view, 7> kSeparators{",",      ".",      " ",     "'",
                                                        "\u00A0", "\u202F", "\u2019"};
  const std::size_t lead = leading_digits(text);
  if (lead < 1 || lead > 3 || text[0] == '0') return std::nullopt;
  text.remove_prefix(lead);
  if (text.size() < 4) return std::nullopt;
  const auto* const separator = std::ranges::find_if(
      kSeparators, [&](std::string_view one) { return text.starts_with(one); });
  if (separator == kSeparators.end()) return std::nullopt;

  DigitGroups groups{.separator = *separator};
  std::size_t length = 0;
  for (; take_prefix(text, *separator); ++groups.separators) {
    const bool may_be_pair = *separator == "," && lead < 3 && length < 3;
    length = leading_digits(text);
    if (length != 3 && (length != 2 || !may_be_pair)) return std::nullopt;
    text.remove_prefix(length);
  }
  if (length != 3) return std::nullopt;
  if (text.empty()) return groups;
  groups.decimal = text[0];
  const bool has_fraction =
      (text[0] == '.' || text[0] == ',') && leading_digits(text.substr(1)) + 1 == text.size();
  return has_fraction ? std::optional(groups) : std::nullopt;
}

bool is_ambiguous(std::string_view text) {
  const std::optional<DigitGroups> groups = groups_in(without_sign(text));
  return groups && groups->is_ambiguous();
}

template <class Real>
std::optional<Real> parse_with(std::string_view text, char decimal) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Real value = 0;
  const char* const last = text.end();
  const auto [end, error] = fast_float::from_chars_advanced(
      text.begin(), last, value, fast_float::parse_options(fast_float::general, decimal));
  // Later releases call it an error that a value became zero or infinite.
  if (end != last || error == std::errc::invalid_argument) return std::nullopt;
  return value;
}

bool take_space(std::string_view& text) {
  return std::ranges::any_of(
      std::array<std::string_view, 3>{" ", "\u00A0", "\u202F"},
      [&](std::string_view space) { return take_prefix(text, space) || take_suffix(text, space); });
}

/// Accountants put a loss in brackets.
bool take_sign(NumberParts& parts) {
  std::string_view& text = parts.digits;
  if (text.starts_with('(') && take_suffix(text, ")")) {
    parts.is_negative = take_prefix(text, "(");
  } else {
    parts.is_negative = take_prefix(text, "-") || take_prefix(text, kMinus);
  }
  return parts.is_negative || take_prefix(text, "+");
}

bool take_unit(NumberParts& parts) {
  for (const std::string_view sign : kCurrencies) {
    if (!take_prefix(parts.digits, sign) && !take_suffix(parts.digits, sign)) continue;
    parts.currency = sign;
    return true;
  }
  parts.is_percent = take_suffix(parts.digits, "%");
  return parts.is_percent;
}

/// Takes off a sign, a unit and spaces, in any order.
NumberParts undressed(std::string_view cell) {
  NumberParts parts{.digits = cell};
  bool has_sign = false;
  bool has_unit = false;
  while (!parts.digits.empty() &&
         !(is_decimal_digit(parts.digits.front()) && is_decimal_digit(parts.digits.back()))) {
    if (!has_sign && take_sign(parts)) {
      has_sign = true;
    } else if (!has_unit && take_unit(parts)) {
      has_unit = true;
    } else if (!take_space(parts.digits)) {
      break;
    }
  }
  // A spreadsheet's accounting format shows no money as "$ -".
  if (parts.digits.empty() && parts.is_negative && !parts.currency.empty()) {
    return {.digits = "0", .currency = parts.currency};
  }
  return parts;
}

bool has_other_mark(const NumberParts& parts, const NumberStyle& style) {
  return parts.mark != DecimalMark::unknown && style.mark != DecimalMark::unknown &&
         parts.mark != style.mark;
}

bool is_in_doubt(const NumberParts& parts, const NumberStyle& style) {
  return parts.is_ambiguous && parts.mark != style.mark && !style.has_thousands;
}

bool fits_style(const NumberParts& parts, const NumberStyle& style) {
  return (parts.is_ambiguous ? !is_in_doubt(parts, style) : !has_other_mark(parts, style)) &&
         (style.takes_percent || !parts.is_percent) &&
         (style.takes_currency || parts.currency.empty());
}

}  // namespace

template <class Real>
std::optional<Real> parse_number(std::string_view text, DecimalMark mark) {
  if (mark != DecimalMark::unknown) return parse_with<Real>(text, letter_of(mark));
  if (is_ambiguous(text)) return std::nullopt;
  return parse_with<Real>(text, text.find(',') == kNotFound ? '.' : ',');
}
template std::optional<float> parse_number(std::string_view, DecimalMark);
template std::optional<double> parse_number(std::string_view, DecimalMark);

template <class Real>
Real NumberParts::value(bool mark_sets_off_thousands) const {
  std::optional<Real> size;
  if (!has_thousands && !is_percent && !mark_sets_off_thousands) {
    size = parse_short_number<Real>(digits, mark);
    if (std::isnan(*size)) size = parse_with<Real>(digits, letter_of(mark));
  } else {
    const bool has_fraction = mark != DecimalMark::unknown && !mark_sets_off_thousands;
    std::string plain;
    for (const char letter : digits) {
      if (is_decimal_digit(letter)) plain += letter;
      if (has_fraction && letter == letter_of(mark)) plain += '.';
    }
    // A division would round a second time.
    size = parse_with<Real>(is_percent ? plain + "e-2" : plain, '.');
  }
  return is_negative ? -size.value_or(0) : size.value_or(0);
}
template float NumberParts::value(bool) const;
template double NumberParts::value(bool) const;

std::optional<NumberParts> number_parts(std::string_view cell) {
  NumberParts parts = undressed(cell);
  const std::string_view digits = parts.digits;
  if (digits.empty() || (!is_decimal_digit(digits[0]) && digits[0] != '.' && digits[0] != ',')) {
    return std::nullopt;
  }
  if (leading_digits(digits) == digits.size()) return parts;

  if (const std::optional<DigitGroups> groups = groups_in(digits)) {
    // Those who put these signs first write no decimal commas.
    const bool is_english = groups->separator == "," && !cell.starts_with(digits) &&
                            (parts.currency == "$" || parts.currency == "£");
    parts.is_ambiguous = groups->is_ambiguous() && !is_english;
    parts.has_thousands = !parts.is_ambiguous;
    if (parts.is_ambiguous) {
      parts.mark = mark_of(groups->separator[0]);
    } else if (groups->uses_a_mark()) {
      parts.mark = groups->separator == "," ? DecimalMark::point : DecimalMark::comma;
    } else if (groups->decimal != 0) {
      parts.mark = mark_of(groups->decimal);
    }
    return parts;
  }
  const std::string_view rest = digits.substr(leading_digits(digits));
  if (rest[0] == '.' || rest[0] == ',') parts.mark = mark_of(rest[0]);
  if (!std::isnan(parse_short_number(digits, parts.mark))) return parts;
  if (parts.is_percent && digits.find_first_of("eE") != kNotFound) return std::nullopt;
  return parse_with<float>(digits, letter_of(parts.mark)) ? std::optional(parts) : std::nullopt;
}

std::optional<bool> parse_flag(std::string_view cell) {
  if (is_one_of_words(cell, {"yes", "y", "t", "true"})) return true;
  if (is_one_of_words(cell, {"no", "n", "f", "false"})) return false;
  return std::nullopt;
}

template <class Real>
std::optional<Real> parse_cell(std::string_view cell, const NumberStyle& style) {
  if (const std::optional<Real> value = parse_number<Real>(cell, style.mark)) return value;
  cell.remove_prefix(std::min(cell.find_first_not_of(' '), cell.size()));
  cell = cell.substr(0, cell.find_last_not_of(' ') + 1);
  if (cell == "true" || cell == "True" || cell == "TRUE") return 1;
  if (cell == "false" || cell == "False" || cell == "FALSE") return 0;
  const std::optional<Real> bare =
      cell.starts_with(kMinus)
          ? parse_number<Real>(fmt::format("-{}", cell.substr(kMinus.size())), style.mark)
          : parse_number<Real>(cell, style.mark);
  if (bare || style.is_literal) return bare;

  if (is_missing_word(cell)) return std::numeric_limits<Real>::quiet_NaN();
  if (const std::optional<bool> flag = parse_flag(cell); flag && style.takes_flags) {
    return *flag ? 1 : 0;
  }
  const std::optional<NumberParts> parts = number_parts(cell);
  if (!parts || !fits_style(*parts, style)) return std::nullopt;
  return parts->value<Real>(parts->is_ambiguous && parts->mark != style.mark);
}
template std::optional<float> parse_cell(std::string_view, const NumberStyle&);
template std::optional<double> parse_cell(std::string_view, const NumberStyle&);

std::optional<float> parse_cell(std::string_view cell, DecimalMark mark) {
  return parse_cell<float>(cell, {.mark = mark});
}

DecimalMark evident_mark(std::string_view cell) {
  const std::size_t last = cell.find_last_of(".,");
  if (last == kNotFound || is_ambiguous(cell)) return DecimalMark::unknown;
  const std::optional<DigitGroups> groups = groups_in(without_sign(cell));
  const bool is_grouped = groups && groups->uses_a_mark() && groups->decimal != 0;
  return is_grouped || parse_with<float>(cell, cell[last]) ? mark_of(cell[last])
                                                           : DecimalMark::unknown;
}

bool is_dressed_number(std::string_view cell) {
  constexpr std::size_t kLongestUnit = 4;
  // Letters that touch the digits make a code, as in "A12" or "9th".
  const std::size_t space = cell.rfind(' ');
  return number_parts(cell) || (space != kNotFound && cell.size() - space <= 1 + kLongestUnit &&
                                number_parts(cell.substr(0, space)));
}

std::string why_not_a_number(std::string_view cell, const NumberStyle& style) {
  const std::optional<NumberParts> parts = number_parts(cell);
  if (parts && is_in_doubt(*parts, style) && !style.is_literal) {
    return fmt::format(
        R"(could be a fraction or thousands. For a fraction set data.decimal = "{}", and for )"
        R"(thousands "{}")",
        letter_of(parts->mark), parts->mark == DecimalMark::point ? ',' : '.');
  }
  if (parts && !parts->is_ambiguous && has_other_mark(*parts, style)) {
    return fmt::format(
        "needs a decimal {}, but its column is read with the other mark. If all numbers are "
        "written so, set data.decimal = \"{}\"",
        parts->mark == DecimalMark::point ? "point" : "comma", letter_of(parts->mark));
  }
  if (style.is_literal && (parts || parse_flag(cell) || is_missing_word(cell))) {
    return "is not a bare number, as data.literal wants";
  }
  if (parts && parts->is_percent) {
    return "stands among large numbers without a percent sign: write it in all cells or in none";
  }
  if (parts) return "stands among amounts in another currency: convert them to one";
  if (cell.find_first_of(kDigits) != kNotFound && !cell.starts_with('#')) {
    return "is not a number: write numbers bare, as in -1234.5, with no unit or word";
  }
  return "is not a number. If it stands for no value, add it to data.missing";
}

std::string quoted_excerpt(std::string_view text) {
  constexpr std::size_t kMostBytes = 60;
  std::size_t length = std::min(text.size(), kMostBytes);
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  return fmt::format("\"{}{}\"", printable(text.substr(0, length)),
                     length < text.size() ? "..." : "");
}

}  // namespace holdfast
