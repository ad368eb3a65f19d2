#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/numbers.h"
#include "data/formats/table_sample.h"
#include "data/formats/table_tally.h"

namespace holdfast {

/// All that must be known to read a table from any of its rows on.
struct TextTableLayout {
  enum class Naming : std::uint8_t { header, job, numbered };

  Dialect dialect;
  /// The mark that its first rows suggest. Only `data.literal` reads every column by it.
  DecimalMark decimal = DecimalMark::point;
  Naming naming = Naming::header;
  std::vector<std::string> names;
  /// A row has a cell for each name, or this many, the further ones empty.
  std::size_t padded_width = 0;
  /// The header as it is written; empty if there is none.
  std::string header;
  /// Where the data begins.
  TextPlace body;
  bool has_long_quotes = false;
  /// Each name in the header is in quotes.
  bool has_quoted_names = false;
  /// What the rows that the layout was found from hold.
  TableTally first_rows;
  std::vector<std::string> warnings;
};

/// Throws InputError, naming the file.
TextTableLayout find_layout(const TextFile& text, const TableSpec& spec);

/// Whether a first row is the 0, 1, 2 that pandas writes above columns without names.
enum class NumberedHeader : std::uint8_t { no, perhaps, yes };
NumberedHeader find_numbered_header(std::span<const SampleRow> rows);

/// In lower case, and with one underscore for each run of spaces, hyphens and underscores.
std::string loose_name(std::string_view name);

inline constexpr std::string_view kNumberedColumn = "column_";

}  // namespace holdfast
