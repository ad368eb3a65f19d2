#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/job.h"

// The syntax of CSV and TSV. A row ends at CR or LF, so CRLF ends one and adds a blank one. A quote
// opens a quoted field only at the field's start, and stands for itself elsewhere.

namespace holdfast {

struct Dialect {
  char separator = ',';
  bool has_quotes = true;
  /// Rows that begin so are comments. Empty if there are none.
  std::string comment;
  /// If it is not set, a row that is not UTF-8 is taken for Latin-1.
  std::string encoding;

  bool is_comment(std::string_view row) const {
    return !comment.empty() && row.starts_with(comment);
  }
};

struct RowExtent {
  /// Without the line end. All of the text if the row has no end in it.
  std::size_t length = 0;
  bool has_line_breaks = false;
  /// A quote is not closed, or text follows one that is.
  bool is_malformed = false;
};

/// Measures the row that begins `text`.
RowExtent measure_row(std::string_view text, const Dialect& dialect);

/// Finds a row's start without reading the file from its beginning. `text` follows some line end,
/// which may lie within quotes, so it is read both ways: where both readings start a row, one
/// surely starts. If they never agree, the reading with fewer malformed rows is believed, and
/// whoever reads the rows before `text` must confirm it.
std::size_t find_row_start(std::string_view text, const Dialect& dialect);

/// The first CR or LF, quoted or not; the text's size if there is none.
std::size_t find_line_end(std::string_view text, std::size_t from);

/// How many lines end in `text`.
std::size_t count_line_ends(std::string_view text);

/// Whether a row of TSV has several lines, each of which has `width` cells if quotes are ordinary
/// characters. Then nobody can tell whether two of them have joined rows by chance.
bool hides_rows(std::string_view row, std::size_t width);

/// Cuts rows into cells, which are UTF-8, unquoted, and trimmed unless they were quoted.
class RowSplitter {
 public:
  /// False if a quoted field is not closed, or text follows its closing quote.
  [[nodiscard]] bool split(std::string_view row, const Dialect& dialect);

  /// The cells last until the next row is cut, and no longer than the row.
  std::span<const std::string_view> cells() const { return {cells_.data(), count_}; }

 private:
  void split_unquoted(std::string_view row, char separator);
  bool take_quoted(std::string_view& rest);

  /// The first `count_` are the row's; the rest is room to spare.
  std::vector<std::string_view> cells_;
  std::size_t count_ = 0;
  std::string recoded_;
  std::string unescaped_;
};

}  // namespace holdfast
