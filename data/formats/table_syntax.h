#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/job.h"
#include "data/limits.h"

// The syntax of CSV and TSV. A row ends at CR or LF, so CRLF ends one and adds a blank one. A quote
// opens a quoted field only at the field's start, and stands for itself elsewhere.

namespace holdfast {

struct Dialect {
  char separator = ',';
  bool has_quotes = true;
  /// What stands before a quote within quotes. If it is not set that is another quote, but for a
  /// line that is only well formed if it is a backslash, as Spark writes it.
  std::optional<char> escape = '"';
  /// How many cells a row has; 0 if that is not to be relied on.
  std::size_t width = 0;
  /// Whether a line with nothing on it is a row.
  bool has_empty_lines = false;
  /// Rows that begin so are comments. Empty if there are none.
  std::string comment;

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
  /// A quote stands within a field that is not quoted.
  bool has_stray_quotes = false;
};

/// Measures the row that begins `text`.
RowExtent measure_row(std::string_view text, const Dialect& dialect);

/// Measures the rest of a row, of which `text` begins within quotes.
RowExtent measure_rest_of_row(std::string_view text, const Dialect& dialect);

/// False if most of the first lines of `text` lack the dialect's width, as those within a cell do.
bool begins_with_rows(std::string_view text, const Dialect& dialect);

/// Whether `text` has no more than separators, spaces, line ends and pairs of quotes.
bool is_blank_row(std::string_view text, const Dialect& dialect);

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

/// Cuts rows into cells, which are unquoted, and trimmed unless they were quoted.
class RowSplitter {
 public:
  /// False if a quoted field is not closed, text follows its closing quote, or it `is_too_wide`.
  [[nodiscard]] bool split(std::string_view row, const Dialect& dialect);

  /// The cells last until the next row is cut, and no longer than the row.
  std::span<const std::string_view> cells() const { return {cells_.data(), count_}; }
  bool is_quoted(std::size_t cell) const { return cell < quoted_.size() && quoted_[cell] != 0; }
  /// Whether there are so many cells, but for any empty ones at the end.
  bool has_width(std::size_t width) const;
  /// Whether it gave up on the last row, at more than kMaxTableColumns cells.
  bool is_too_wide() const { return count_ > kMaxTableColumns; }

 private:
  void split_unquoted(std::string_view row, char separator);
  bool take_quoted(std::string_view& rest, char escape);

  /// The first `count_` are the row's; the rest is room to spare.
  std::vector<std::string_view> cells_;
  std::size_t count_ = 0;
  std::string unescaped_;
  /// Up to the last quoted cell.
  std::vector<std::uint8_t> quoted_;
};

}  // namespace holdfast
