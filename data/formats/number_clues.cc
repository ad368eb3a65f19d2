#include "data/formats/number_clues.h"

#include <bit>
#include <cmath>

#include "data/formats/missing.h"

namespace holdfast {
namespace {

using Clue = NumberClues::Clue;

/// Whether the mark in a number such as 1.234 begins a fraction, to go by all but its own column.
enum class MarkRole : std::uint8_t { fraction, thousands, likely_thousands, open, disputed };

/// The other columns come first, then the training data, and then the custom of the separator.
MarkRole role_of(DecimalMark written, NumberClues clues, std::string_view learnt) {
  const auto under = [&](DecimalMark mark) {
    return mark == written ? MarkRole::fraction : MarkRole::thousands;
  };
  const bool has_points = clues.has(Clue::point_in_table);
  const bool has_commas = clues.has(Clue::comma_in_table) || learnt.ends_with(',');
  if (clues.has(Clue::comma_separates)) {
    // Programs write so in every country, and "3,17" in quotes may be a list.
    if (has_points) return under(DecimalMark::point);
    if (has_commas && written == DecimalMark::point) return MarkRole::disputed;
  }
  if (has_points || learnt.starts_with('.')) {
    return has_commas ? MarkRole::disputed : under(DecimalMark::point);
  }
  if (has_commas) return under(DecimalMark::comma);
  // Semicolons come from countries that write decimal commas, but not only.
  if (clues.has(Clue::semicolon_separates)) return MarkRole::open;
  return written == DecimalMark::point ? MarkRole::fraction : MarkRole::likely_thousands;
}

/// For a column in which every mark could be read both ways.
DecimalMark settle_ambiguous(NumberClues column, std::string_view learnt) {
  const bool has_points = column.has(Clue::ambiguous_point);
  if (has_points == column.has(Clue::ambiguous_comma)) return DecimalMark::unknown;
  const DecimalMark written = has_points ? DecimalMark::point : DecimalMark::comma;
  const DecimalMark other = has_points ? DecimalMark::comma : DecimalMark::point;
  // Some programs do write 0 beside 1.250.
  const bool is_zero_odd = !column.has(has_points ? Clue::point_in_table : Clue::comma_in_table);
  const bool looks_grouped = column.has(Clue::last_zero) &&
                             (column.has(Clue::whole) || (column.has(Clue::zero) && is_zero_odd));
  switch (role_of(written, column, learnt)) {
    case MarkRole::fraction:
      return looks_grouped ? DecimalMark::unknown : written;
    case MarkRole::thousands:
      return other;
    case MarkRole::likely_thousands:
      return column.has(Clue::whole | Clue::zero) ? other : DecimalMark::unknown;
    case MarkRole::open:
      return looks_grouped ? other : DecimalMark::unknown;
    case MarkRole::disputed:
      break;
  }
  return DecimalMark::unknown;
}

}  // namespace

NumberClues clues_in(const NumberParts& number) {
  NumberClues clues;
  const auto add = [&](bool holds, std::uint32_t clue) { clues.bits |= holds ? clue : 0; };
  const auto size = std::abs(number.value<float>());
  const bool has_point = number.mark == DecimalMark::point;
  if (number.is_ambiguous) {
    add(true, has_point ? Clue::ambiguous_point : Clue::ambiguous_comma);
    add(number.digits.ends_with('0'), Clue::last_zero);
  } else if (number.mark != DecimalMark::unknown) {
    add(true, has_point ? Clue::point : Clue::comma);
  } else {
    add(true, size == 0 ? Clue::zero : Clue::whole);
  }
  add(number.has_thousands, Clue::thousands);
  add(size != 0 && (size != 1 || number.is_negative), Clue::quantity);
  add(size >= 10 && !number.is_percent, Clue::large);
  add(number.is_percent, Clue::percent);
  for (std::size_t i = 0; !number.currency.empty() && i < kCurrencies.size(); ++i) {
    add(number.currency == kCurrencies.at(i), Clue::first_currency << i);
  }
  return clues;
}

NumberClues clues_in(std::string_view cell) {
  if (const std::optional<NumberParts> number = number_parts(cell)) return clues_in(*number);
  if (parse_flag(cell)) return {Clue::flag};
  return is_missing_word(cell) || parse_number(cell) ? NumberClues{} : NumberClues{Clue::word};
}

NumberStyle style_of(NumberClues column, const TableSpec& spec) {
  // A T among amounts of rain is a trace.
  NumberStyle style{.takes_flags = !column.has(Clue::quantity),
                    .takes_percent = !column.has(Clue::large),
                    .takes_currency = std::popcount(column.bits & Clue::currency) <= 1};
  if (spec.decimal) {
    style.mark = *spec.decimal == ',' ? DecimalMark::comma : DecimalMark::point;
  } else if (!column.has(Clue::evident)) {
    style.mark = settle_ambiguous(column, spec.learnt_decimals);
  } else if (column.has(Clue::point) && column.has(Clue::comma)) {
    style.mark = DecimalMark::unknown;
  } else {
    style.mark = column.has(Clue::point) ? DecimalMark::point : DecimalMark::comma;
  }
  style.has_thousands = style.mark != DecimalMark::unknown;
  return style;
}

std::string decimals_of(std::span<const NumberClues> columns, const TableSpec& spec) {
  bool has_points = false;
  bool has_commas = false;
  bool is_plain = true;
  for (const NumberClues column : columns) {
    if (!column.has(Clue::evident | Clue::ambiguous)) continue;
    const DecimalMark mark = style_of(column, spec).mark;
    has_points = has_points || mark != DecimalMark::comma;
    has_commas = has_commas || mark != DecimalMark::point;
    is_plain = is_plain && mark == DecimalMark::point &&
               !column.has(Clue::thousands | Clue::ambiguous_comma | Clue::semicolon_separates);
  }
  return is_plain ? "" : std::string(has_points ? "." : "") + (has_commas ? "," : "");
}

}  // namespace holdfast
