#include "data/features/spelling.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/base/encoding.h"
#include "data/formats/encoding.h"

namespace holdfast {
namespace {

std::string_view without_outer_spaces(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  const auto is_space = [](char letter) {
    return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
  };
  while (!text.empty() && (is_space(text.front()) || text.starts_with(kNoBreakSpace))) {
    text.remove_prefix(is_space(text.front()) ? 1 : kNoBreakSpace.size());
  }
  while (!text.empty() && (is_space(text.back()) || text.ends_with(kNoBreakSpace))) {
    text.remove_suffix(is_space(text.back()) ? 1 : kNoBreakSpace.size());
  }
  return text;
}

std::string_view take_leading_digits(std::string_view& text) {
  const auto* end = std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; });
  const std::string_view digits(text.begin(), end);
  text.remove_prefix(digits.size());
  return digits;
}

/// Leaves a number of 2^53 or more as it is, since its last digits are lost.
std::string_view without_exponent(std::string_view text, std::string& scratch) {
  const std::optional<double> number = parse_real(text);
  if (!number || std::abs(*number) >= 0x1p53) return text;
  std::array<char, 128> digits{};  // Up to 17 digits, after fewer than 100 zeros.
  const auto [end, error] =
      std::to_chars(digits.begin(), digits.end(), *number, std::chars_format::fixed);
  return error == std::errc() ? std::string_view(scratch.assign(digits.begin(), end)) : text;
}

/// Undoes what programs add when they print a float.
std::string_view as_plain_number(std::string_view text, std::string& scratch) {
  std::string_view rest = text.substr(text.starts_with('-') ? 1 : 0);
  const std::string_view whole = take_leading_digits(rest);
  if (whole.empty() || rest.empty()) return text;
  const std::string_view signed_whole = text.substr(0, text.size() - rest.size());
  std::string_view fraction;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    fraction = take_leading_digits(rest);
    if (fraction.empty()) return text;
  }
  if (rest.empty()) {
    // "7.000" may be seven thousand.
    const bool is_whole = fraction.size() != 3 && fraction.find_first_not_of('0') == fraction.npos;
    return is_whole ? signed_whole : text;
  }
  if (whole.size() != 1 || (rest.front() != 'e' && rest.front() != 'E')) return text;
  rest.remove_prefix(1);
  // With neither a point nor a sign, it may be a hexadecimal code.
  const bool has_sign = rest.starts_with('+') || rest.starts_with('-');
  const bool is_float = (has_sign || !fraction.empty()) && rest.size() <= (has_sign ? 3 : 2);
  return is_float ? without_exponent(text, scratch) : text;
}

}  // namespace

std::string_view canonical_spelling(std::string_view text, std::string& scratch) {
  if (text.empty() || is_plain_word(text)) return text;
  const std::string_view bare = without_outer_spaces(text);
  if (bare.size() != text.size() && !is_valid_utf8(text)) return text;
  if (bare == "True" || bare == "TRUE") return "true";
  if (bare == "False" || bare == "FALSE") return "false";
  const std::string_view number = as_plain_number(bare, scratch);
  if (number == "-0") return "0";
  return number == bare ? composed(bare, scratch) : number;
}

std::string canonical_spelling(std::string_view text) {
  std::string scratch;
  return std::string(canonical_spelling(text, scratch));
}

std::optional<std::string> class_text(const Field& field) {
  if (!field.integers.empty()) return std::to_string(field.integers.front());
  if (!field.floats.empty() && !std::isnan(field.floats.front())) {
    return fmt::to_string(field.floats.front());
  }
  if (!field.doubles.empty() && !std::isnan(field.doubles.front())) {
    return fmt::to_string(field.doubles.front());
  }
  if (!field.texts.empty() && !field.texts.front().empty()) return std::string(field.texts.front());
  return std::nullopt;
}

std::optional<std::string> class_name(const Field& field, bool exact_spelling) {
  std::optional<std::string> name = class_text(field);
  if (!name || exact_spelling || is_plain_word(*name)) return name;
  name = canonical_spelling(*name);
  return name->empty() ? std::nullopt : name;
}

std::optional<double> parse_real(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const bool is_number = error == std::errc() && end == text.end() && std::isfinite(number);
  return is_number ? std::optional(number) : std::nullopt;
}

}  // namespace holdfast
