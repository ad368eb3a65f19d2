#include "data/formats/missing.h"

#include "data/formats/numbers.h"

namespace holdfast {
namespace {

/// "-999" for "-999.00".
std::string_view without_zero_fraction(std::string_view text) {
  const std::size_t last = text.find_last_not_of('0');
  const bool has_one = last != std::string_view::npos && last + 1 < text.size() &&
                       (text[last] == '.' || text[last] == ',');
  return has_one ? text.substr(0, last) : text;
}

}  // namespace

bool is_one_of_words(std::string_view text, std::initializer_list<std::string_view> words) {
  const auto lowered = [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  };
  return std::ranges::any_of(
      words, [&](std::string_view word) { return std::ranges::equal(text, word, {}, lowered); });
}

bool is_missing_word(std::string_view text) {
  return is_one_of_words(text, {"na", "n/a", "n.a.", "<na>", "#na", "#n/a", "nan", "nat", "null",
                                "(null)", "\\n", "none", "nil", "missing"});
}

MissingMarkers::MissingMarkers(std::span<const std::string> markers, bool literal)
    : texts_(markers), is_literal_(literal) {
  if (literal) return;
  for (const std::string& marker : markers) {
    const std::optional<NumberParts> parts = number_parts(marker);
    if (!parts || (parts->is_ambiguous && parts->mark == DecimalMark::comma)) continue;
    numbers_.push_back(parts->value<double>());
    numerals_.push_back(without_zero_fraction(marker));
  }
}

bool MissingMarkers::has_text(std::string_view text) const {
  if (std::ranges::count(texts_, text) > 0) return true;
  if (is_literal_ || texts_.empty()) return false;
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  text = text.substr(0, text.find_last_not_of(' ') + 1);
  return std::ranges::count(texts_, text) > 0 ||
         (!numerals_.empty() && std::ranges::count(numerals_, without_zero_fraction(text)) > 0);
}

}  // namespace holdfast
