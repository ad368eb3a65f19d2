#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "data/formats/missing.h"
#include "data/formats/number_clues.h"
#include "data/formats/table_syntax.h"

namespace holdfast {

/// A number with the mark in 1.234 taken for a decimal one, and for thousands.
using BothReadings = std::array<double, 2>;

BothReadings both_readings(const NumberParts& number);

struct ColumnTally {
  NumberClues clues;
  /// A text stands without quotes.
  bool has_bare_words = false;
  bool has_negatives = false;
  /// Each number is greater than those before it, as row numbers are.
  bool only_rises = true;
  /// How many of the numbers that were added up are not 0.
  std::uint64_t terms = 0;
  BothReadings sum{};
  /// The greatest magnitude.
  BothReadings largest{};
};

/// What some rows of a table hold.
class TableTally {
 public:
  TableTally() = default;
  TableTally(std::size_t width, char separator);

  /// Passes over a row of another width. The last row of a table is not to be `summed`, since it
  /// may hold the sums.
  void add(const RowSplitter& row, const MissingMarkers& markers, bool summed);

  const std::vector<ColumnTally>& columns() const { return columns_; }
  /// With those of the table around it.
  NumberClues clues_of(std::size_t column) const;
  /// Whether any cell that is not empty stands without quotes.
  bool has_bare_cells() const { return has_bare_cells_; }

  /// The length of the rows.
  std::uint64_t bytes = 0;
  /// They were all of the table's.
  bool is_whole = false;

 private:
  void note_marks();

  std::vector<ColumnTally> columns_;
  NumberClues around_;
  bool has_bare_cells_ = false;
};

}  // namespace holdfast
