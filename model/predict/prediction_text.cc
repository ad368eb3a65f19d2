#include "model/predict/prediction_text.h"

#include <fmt/format.h>

#include <cmath>
#include <optional>

#include "core/job/json_text.h"
#include "data/features/packer.h"

namespace holdfast {
namespace {

/// Spreadsheets may trim a cell before they look at its start.
bool looks_like_formula(std::string_view value) {
  const std::size_t start = value.find_first_not_of(" \n");
  return start != std::string_view::npos && value.find_first_of("=+-@\t\r", start) == start &&
         !parse_real(value.substr(start));
}

void append_csv_text(std::string_view value, std::string& text) {
  text += '"';
  if (looks_like_formula(value)) text += '\'';
  for (const char letter : value) text.append(letter == '"' ? 2 : 1, letter);
  text += '"';
}

void append_number(const Answer& answer, std::size_t place, std::string_view if_not_finite,
                   std::string& text) {
  if (!std::isfinite(answer.numbers[place])) {
    text += if_not_finite;
  } else if (answer.has_doubles) {
    fmt::format_to(std::back_inserter(text), "{}", answer.doubles[place]);
  } else {
    fmt::format_to(std::back_inserter(text), "{}", answer.numbers[place]);
  }
}

void append_json(const Answer& answer, std::size_t example, std::string& text) {
  if (answer.width == 0) {
    const Cell& cell = answer.cells[example];
    if (cell.type == Cell::Type::missing) text += "null";
    text += cell.type == Cell::Type::text ? json_string(cell.value) : cell.value;
    return;
  }
  if (!answer.is_null.empty() && answer.is_null[example]) {
    text += "null";
    return;
  }
  const std::string_view brackets = answer.labels.empty() ? "[]" : "{}";
  if (answer.width > 1) text += brackets.front();
  for (std::size_t i = 0; i < answer.width; ++i) {
    if (i > 0) text += ',';
    if (!answer.labels.empty()) text += json_string(answer.labels[i]) + ':';
    append_number(answer, (example * answer.width) + i, "null", text);
  }
  if (answer.width > 1) text += brackets.back();
}

/// Each cell is followed by a comma.
void append_csv(const Answer& answer, std::size_t example, std::string& text) {
  if (answer.width == 0) {
    const Cell& cell = answer.cells[example];
    if (cell.type == Cell::Type::text || cell.value.starts_with('[')) {
      append_csv_text(cell.value, text);
    } else if (cell.value != "null") {
      text += cell.value;
    }
    text += ',';
  }
  for (std::size_t i = 0; i < answer.width; ++i) {
    append_number(answer, (example * answer.width) + i, "", text);
    text += ',';
  }
}

/// With no example, the line has no values.
void append_line(TextFormat format, std::span<const Answer> answers,
                 std::optional<std::size_t> example, std::string& text) {
  if (format == TextFormat::csv) {
    const std::size_t start = text.size();
    for (const Answer& answer : answers) {
      if (example) {
        append_csv(answer, *example, text);
      } else {
        text.append(std::max<std::size_t>(answer.width, 1), ',');
      }
    }
    // Readers pass over a blank line.
    if (text.size() == start + 1) text.insert(start, "\"\"");
    text.back() = '\n';
    return;
  }
  text += '{';
  for (const Answer& answer : answers) {
    text += json_string(answer.name) + ':';
    if (example) {
      append_json(answer, *example, text);
    } else {
      text += "null";
    }
    text += ',';
  }
  text.back() = '}';
  text += '\n';
}

}  // namespace

std::vector<std::string> column_names(const Answer& answer) {
  if (answer.width <= 1) return {answer.name};
  std::vector<std::string> names;
  names.reserve(answer.width);
  for (std::size_t i = 0; i < answer.width; ++i) {
    names.push_back(answer.name + "_" +
                    (answer.labels.empty() ? std::to_string(i) : answer.labels[i]));
  }
  return names;
}

std::string header_line(TextFormat format, std::span<const Answer> answers) {
  std::string text;
  if (format != TextFormat::csv) return text;
  for (const Answer& answer : answers) {
    for (const std::string& name : column_names(answer)) {
      append_csv_text(name, text);
      text += ',';
    }
  }
  text.back() = '\n';
  return text;
}

void append_lines(TextFormat format, std::span<const Answer> answers, const Batch& batch,
                  std::string& text) {
  auto gap = batch.gaps.begin();
  for (std::size_t example = 0; example <= batch.size; ++example) {
    for (; gap != batch.gaps.end() && *gap == example; ++gap) {
      append_line(format, answers, std::nullopt, text);
    }
    if (example < batch.size) append_line(format, answers, example, text);
  }
}

}  // namespace holdfast
