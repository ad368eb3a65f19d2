#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/formats/row_reader.h"

namespace holdfast {

struct SampleRow {
  TextPlace place;
  /// The offset of its line end.
  std::uint64_t end = 0;
  std::string text;
  /// Why `text` could not be decoded; empty if it could.
  std::string flaw;
  /// Empty if the row is malformed.
  std::vector<std::string> cells;

  std::size_t filled_cells() const;
};

/// The first rows of a table that are not blank, cut in the dialect that suits them best.
struct TableSample {
  Dialect dialect;
  std::vector<SampleRow> rows;
  /// How many cells most of the rows have.
  std::size_t width = 1;
  bool has_long_quotes = false;
  /// Where the first row begins that is empty or not.
  TextPlace start;
  /// The table has no further rows.
  bool is_whole = false;
};

/// Is told how many cells a row has before they are copied. What it throws, but for InputError,
/// ends the sampling.
using WidthCheck = std::function<void(std::size_t cells)>;

/// What `spec` leaves open is decided by these rows alone. Throws InputError.
TableSample sample_table(const TextFile& text, const TableSpec& spec, const WidthCheck& check = {});

}  // namespace holdfast
