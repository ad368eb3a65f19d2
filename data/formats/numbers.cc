#include "data/formats/numbers.h"

#include <fast_float/fast_float.h>
#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"

namespace holdfast {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kNotFound = std::string_view::npos;

std::string_view without_sign(std::string_view text) {
  return text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
}

/// Whether `text` begins with 1 to 3 digits and then groups of `mark` and 3 digits. Takes them off.
bool take_thousands(std::string_view& text, std::string_view mark) {
  const auto digits = [](std::string_view rest) {
    return std::min(rest.find_first_not_of(kDigits), rest.size());
  };
  const std::size_t lead = digits(text);
  if (lead < 1 || lead > 3 || text[0] == '0') return false;
  std::string_view rest = text.substr(lead);
  while (rest.starts_with(mark) && digits(rest.substr(mark.size())) == 3) {
    rest.remove_prefix(mark.size() + 3);
  }
  if (rest.size() == text.size() - lead) return false;
  text = rest;
  return true;
}

/// Whether `text` is a number with `thousands` between its thousands and perhaps a fraction.
bool is_grouped(std::string_view text, std::string_view thousands, char decimal) {
  text = without_sign(text);
  if (!take_thousands(text, thousands)) return false;
  return text.empty() || (text[0] == decimal && text.find_first_not_of(kDigits, 1) == kNotFound);
}

bool is_grouped_anyhow(std::string_view text) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{",", ".", " ", "'", "\u00A0", "\u202F", "\u2019"},
      [&](std::string_view mark) {
        return is_grouped(text, mark, '.') || is_grouped(text, mark, ',');
      });
}

std::optional<float> parse_with(std::string_view text, char decimal) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  float value = 0;
  const char* const last = text.end();
  const auto [end, error] = fast_float::from_chars_advanced(
      text.begin(), last, value, fast_float::parse_options(fast_float::general, decimal));
  // Later releases call it an error that a value became zero or infinite.
  if (end != last || error == std::errc::invalid_argument) return std::nullopt;
  return value;
}

bool is_ambiguous(std::string_view text) {
  return (is_grouped(text, ",", '.') && parse_with(text, ',')) ||
         (is_grouped(text, ".", ',') && parse_with(text, '.'));
}

}  // namespace

std::optional<float> parse_number(std::string_view text, DecimalMark mark) {
  if (mark != DecimalMark::unknown) return parse_with(text, mark == DecimalMark::point ? '.' : ',');
  if (is_ambiguous(text)) return std::nullopt;
  return parse_with(text, text.find(',') == kNotFound ? '.' : ',');
}

std::optional<float> parse_cell(std::string_view cell, DecimalMark mark) {
  if (const std::optional<float> value = parse_number(cell, mark)) return value;
  cell.remove_prefix(std::min(cell.find_first_not_of(' '), cell.size()));
  cell = cell.substr(0, cell.find_last_not_of(' ') + 1);
  if (cell == "true" || cell == "True" || cell == "TRUE") return 1;
  if (cell == "false" || cell == "False" || cell == "FALSE") return 0;
  constexpr std::string_view kMinus = "\u2212";
  if (!cell.starts_with(kMinus)) return parse_number(cell, mark);
  return parse_number(fmt::format("-{}", cell.substr(kMinus.size())), mark);
}

DecimalMark evident_mark(std::string_view cell) {
  const std::size_t last = cell.find_last_of(".,");
  if (last == kNotFound || is_ambiguous(cell)) return DecimalMark::unknown;
  if (cell[last] == '.' && (parse_with(cell, '.') || is_grouped(cell, ",", '.'))) {
    return DecimalMark::point;
  }
  if (cell[last] == ',' && (parse_with(cell, ',') || is_grouped(cell, ".", ','))) {
    return DecimalMark::comma;
  }
  return DecimalMark::unknown;
}

bool is_dressed_number(std::string_view cell) {
  constexpr std::size_t kLongestUnit = 4;
  const std::size_t first = cell.find_first_of(kDigits);
  if (first == kNotFound) return false;
  const std::size_t end = cell.find_last_of(kDigits) + 1;
  const std::string_view before = without_sign(cell.substr(0, first));
  const std::string_view number = cell.substr(first, end - first);
  const std::string_view after = cell.substr(end);
  // Letters that touch the digits make a code, as in "A12" or "9th".
  const bool has_plain_start = before.empty() || before == "$" || before == "€" || before == "£";
  const bool has_plain_end =
      after.empty() || after == "%" || (after[0] == ' ' && after.size() <= 1 + kLongestUnit);
  return has_plain_start && has_plain_end &&
         (is_grouped_anyhow(number) || parse_with(number, '.') || parse_with(number, ','));
}

std::string why_not_a_number(std::string_view cell, DecimalMark mark) {
  const char used = cell.find(',') == kNotFound ? '.' : ',';
  if (is_ambiguous(cell)) {
    return fmt::format(
        "could be a fraction or thousands. For a fraction set data.decimal = \"{}\"; otherwise "
        "save the file without thousands separators",
        used);
  }
  if (is_grouped_anyhow(cell)) return "has thousands separators: save the file without them";
  if (mark != DecimalMark::unknown && parse_with(cell, used)) {
    return fmt::format(
        "has a decimal {}, but the file is read with the other mark. If all its numbers are "
        "written so, set data.decimal = \"{}\"",
        used == '.' ? "point" : "comma", used);
  }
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
