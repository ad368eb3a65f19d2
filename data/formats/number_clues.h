#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "core/job/data_spec.h"
#include "data/formats/numbers.h"

namespace holdfast {

/// What some cells of a column, and the table around them, show of how its numbers are written.
struct NumberClues {
  enum Clue : std::uint32_t {
    /// A number that can only be read with this mark: 0.5 or 1,234,567; 0,5 or 1.234,5.
    point = 1U << 0U,
    comma = 1U << 1U,
    /// 1.234 and 1,234.
    ambiguous_point = 1U << 2U,
    ambiguous_comma = 1U << 3U,
    /// One of those ends in 0, which a writer that leaves out the fraction of 950 would drop.
    last_zero = 1U << 4U,
    /// Numbers without a mark.
    zero = 1U << 5U,
    whole = 1U << 6U,
    thousands = 1U << 7U,
    /// A number other than 0 and 1.
    quantity = 1U << 8U,
    /// A number of 10 or more, without a percent sign.
    large = 1U << 9U,
    flag = 1U << 10U,
    percent = 1U << 11U,
    word = 1U << 12U,
    /// The marks of the table's columns of numbers, and its separator.
    point_in_table = 1U << 13U,
    comma_in_table = 1U << 14U,
    comma_separates = 1U << 15U,
    semicolon_separates = 1U << 16U,
    /// Not all of the column has been looked at.
    unseen = 1U << 31U,
    /// There is a bit for each of kCurrencies.
    first_currency = 1U << 17U,
    currency = ((1U << kCurrencies.size()) - 1) << 17U,

    evident = point | comma,
    ambiguous = ambiguous_point | ambiguous_comma,
  };

  std::uint32_t bits = 0;

  /// Whether it has any of `clues`.
  bool has(std::uint32_t clues) const { return (bits & clues) != 0; }
  NumberClues with(NumberClues more) const { return {bits | more.bits}; }
};

static_assert((NumberClues::currency & NumberClues::unseen) == 0);

NumberClues clues_in(const NumberParts& number);
NumberClues clues_in(std::string_view cell);

/// How to read a column. Its mark is `unknown` where the clues do not settle it, or contradict
/// each other.
NumberStyle style_of(NumberClues column, const TableSpec& spec);

/// What `TableSpec::learnt_decimals` is for training data with these columns of numbers.
std::string decimals_of(std::span<const NumberClues> columns, const TableSpec& spec);

}  // namespace holdfast
