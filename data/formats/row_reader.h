#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/error.h"
#include "data/formats/table_syntax.h"
#include "data/formats/text_file.h"

namespace holdfast {

/// A row's start in a file's text.
struct TextPlace {
  std::uint64_t offset = 0;
  std::uint64_t line = 1;
};

/// A file that cannot be cut into blocks, though it can be read from its start.
class UncuttableError : public InputError {
 public:
  using InputError::InputError;
};

/// Gives the rows of one block of a text file, but for comments and, unless the dialect has them,
/// empty ones.
///
/// A block's edge lies at the row start that find_row_start sees after its byte, or if no rows
/// begin there, behind the long cell that it must be in. The readers on both sides work that out
/// from the same bytes, and the one before, which knows whether it is within quotes, throws
/// UncuttableError unless it arrives exactly there.
class RowReader {
 public:
  /// How far find_row_start looks, and so how long a cell may be whose lines pass for rows.
  static constexpr std::size_t kLookAheadBytes = 64 << 10;

  /// Rows begin at `body`. `text` and `dialect` must outlive this.
  RowReader(const TextFile& text, const Dialect& dialect, TextPlace body, Block block,
            std::size_t read_bytes = 256 << 10);

  /// The next row, which lasts until the next call. Throws InputError for a row above
  /// kMaxLineBytes, and for a quote that has swallowed the rows after it.
  std::optional<std::string_view> next();

  /// Why the last row could not be turned into UTF-8, and is as it was; empty if it could.
  const std::string& flaw() const { return decoder_.flaw(); }
  bool has_line_breaks() const { return extent_.has_line_breaks; }
  /// Where the last row begins. Its line is only right in a block that began at `body`.
  TextPlace row_place() const { return row_; }
  /// The offset of its line end.
  std::uint64_t row_end() const { return row_.offset + extent_.length; }
  /// Whether only blank rows follow `row` in the file. It is what `next` gave, and may be moved.
  bool is_last_row(std::string_view& row);
  /// Where the last row is: "line 12", or its offset if the lines before it are too many to count.
  std::string place() const;
  /// Throws InputError, naming the file and the last row.
  [[noreturn]] void refuse_row(std::string_view complaint) const;

 private:
  void count_lines_from_here();
  std::string_view peek(std::size_t count);
  std::string_view peek_row();
  std::uint64_t find_edge(std::uint64_t offset);
  std::size_t find_row_behind(std::size_t start);
  void pass(std::size_t count);

  const TextFile& text_;
  const Dialect& dialect_;
  std::uint64_t end_;
  bool starts_at_body_;
  TextStream stream_;
  RowDecoder decoder_{text_};
  /// The edge that belongs to `end_`, once the stream has come near.
  std::optional<std::uint64_t> last_edge_;
  /// Lines are counted from here.
  std::uint64_t first_offset_ = 0;
  mutable std::optional<std::uint64_t> lines_before_;
  TextPlace row_;
  RowExtent extent_;
  std::uint64_t next_line_;
  bool is_after_cr_ = false;
  std::uint64_t body_offset_;
  std::string kept_row_;
};

}  // namespace holdfast
