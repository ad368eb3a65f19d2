#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace holdfast {

/// What a table writes before a fraction. Where that is `unknown` either will do, but not in a
/// number such as 1,234, whose mark could also set off thousands.
enum class DecimalMark : std::uint8_t { point, comma, unknown };

/// Nothing unless all of `text` is a number. NaN and infinities are numbers.
std::optional<float> parse_number(std::string_view text, DecimalMark mark = DecimalMark::point);

/// Also reads what people write for numbers: padding, true and false, the typographic minus.
std::optional<float> parse_cell(std::string_view cell, DecimalMark mark);

/// The mark of a cell that can only be read one way, such as 12,5 or 1,234.5; otherwise `unknown`.
DecimalMark evident_mark(std::string_view cell);

/// Whether `cell` is a number with thousands separators, a unit or a currency sign.
bool is_dressed_number(std::string_view cell);

/// Why parse_cell refuses `cell`, and what to do about it. It follows "which".
std::string why_not_a_number(std::string_view cell, DecimalMark mark);

/// `text` in quotes, shortened and safe to print.
std::string quoted_excerpt(std::string_view text);

}  // namespace holdfast
