#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/predict/predictor.h"

namespace holdfast {

enum class TextFormat : std::uint8_t { json_lines, csv };

/// What a table calls the answer's columns: one for each of its numbers, or one for its cell.
std::vector<std::string> column_names(const Answer& answer);

/// What comes before the first example's line.
std::string header_line(TextFormat format, std::span<const Answer> answers);

/// Appends a line for each record of the batch that was predicted last, so that line N is about
/// record N: one that was left out gets no values. In CSV, text is quoted, and gets a leading ' if
/// a spreadsheet would take it for a formula.
void append_lines(TextFormat format, std::span<const Answer> answers, const Batch& batch,
                  std::string& text);

}  // namespace holdfast
