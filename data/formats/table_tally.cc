#include "data/formats/table_tally.h"

#include <algorithm>
#include <cmath>

namespace holdfast {
namespace {

void add_term(const BothReadings& number, ColumnTally& column) {
  if (number[0] == 0 || !std::isfinite(number[0])) return;
  ++column.terms;
  column.has_negatives = column.has_negatives || number[0] < 0;
  column.only_rises = column.only_rises && number[0] > column.largest[0];
  for (std::size_t i = 0; i < number.size(); ++i) {
    column.sum.at(i) += number.at(i);
    column.largest.at(i) = std::max(column.largest.at(i), std::abs(number.at(i)));
  }
}

}  // namespace

BothReadings both_readings(const NumberParts& number) {
  const auto value = number.value<double>();
  return {value, number.is_ambiguous ? 1000 * value : value};
}

TableTally::TableTally(std::size_t width, char separator) : columns_(width) {
  if (width > 1 && separator == ',') around_.bits = NumberClues::comma_separates;
  if (separator == ';') around_.bits = NumberClues::semicolon_separates;
}

void TableTally::add(const RowSplitter& row, const MissingMarkers& markers, bool summed) {
  if (!row.has_width(columns_.size())) return;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::string_view cell = row.cells()[i];
    if (cell.empty()) continue;
    has_bare_cells_ = has_bare_cells_ || !row.is_quoted(i);
    if (markers.has_text(cell)) continue;
    ColumnTally& column = columns_[i];
    const std::optional<NumberParts> number = number_parts(cell);
    const NumberClues clues = number ? clues_in(*number) : clues_in(cell);
    column.clues = column.clues.with(clues);
    if (number && summed) add_term(both_readings(*number), column);
    // R leaves dates bare too.
    column.has_bare_words = column.has_bare_words || (clues.has(NumberClues::word) &&
                                                      !row.is_quoted(i) && cell.front() > '9');
  }
  note_marks();
}

NumberClues TableTally::clues_of(std::size_t column) const {
  return columns_[column].clues.with(around_);
}

/// Among words, "1.2" may be a version and "10.100.200.250" an address.
void TableTally::note_marks() {
  around_.bits &= ~(NumberClues::point_in_table | NumberClues::comma_in_table);
  for (const ColumnTally& column : columns_) {
    if (column.clues.has(NumberClues::word)) continue;
    if (column.clues.has(NumberClues::point)) around_.bits |= NumberClues::point_in_table;
    if (column.clues.has(NumberClues::comma)) around_.bits |= NumberClues::comma_in_table;
  }
}

}  // namespace holdfast
