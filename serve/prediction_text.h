#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "serve/predictor.h"

namespace holdfast {

enum class TextFormat : std::uint8_t { json_lines, csv };

/// What comes before the first example's line.
std::string header_line(TextFormat format, std::span<const Answer> answers);

/// Appends the line of one example of the last batch, or with no example a line without values. In
/// CSV, text is quoted, and gets a leading ' if a spreadsheet would take it for a formula.
void append_line(TextFormat format, std::span<const Answer> answers,
                 std::optional<std::size_t> example, std::string& text);

}  // namespace holdfast
