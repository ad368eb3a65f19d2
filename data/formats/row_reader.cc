#include "data/formats/row_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/base/error.h"
#include "data/limits.h"

namespace holdfast {
namespace {

constexpr std::uint64_t kNoEnd = std::numeric_limits<std::uint64_t>::max();
/// How much of a file is read again for the sake of a line number.
constexpr std::uint64_t kMaxCountedBytes = 64 << 20;

std::uint64_t count_lines_before(const DataFile& file, std::uint64_t offset) {
  ByteStream stream(file, {.end = offset});
  std::uint64_t lines = 0;
  for (std::string_view text; !(text = stream.peek(2)).empty(); stream.skip(text.size())) {
    if (text.size() > 1 && text.ends_with('\r')) text.remove_suffix(1);
    lines += count_line_ends(text);
  }
  return lines;
}

std::string too_long() {
  return fmt::format("it is longer than the limit of {} MiB", kMaxLineBytes >> 20);
}

}  // namespace

RowReader::RowReader(const TextFile& text, const Dialect& dialect, TextPlace body, Block block,
                     std::size_t read_bytes)
    : text_(text),
      dialect_(dialect),
      end_(block.count == 1 ? kNoEnd : block.end(text.file.size())),
      starts_at_body_(block.begin(text.file.size()) <= body.offset),
      stream_(text, starts_at_body_ ? body.offset : block.begin(text.file.size()) - 1,
              std::min<std::uint64_t>(end_ - block.begin(text.file.size()), read_bytes) +
                  (block.count == 1 ? 0 : kLookAheadBytes + (4 << 10))),
      row_(body),
      next_line_(body.line) {
  expect(block.count == 1 || text.is_plain(), "only plain text is cut into blocks");
  if (starts_at_body_) {
    lines_before_ = 0;
    if (end_ <= body.offset) last_edge_ = body.offset;
    return;
  }
  // A refusal on the way to the first row needs a place too.
  count_lines_from_here();
  pass(find_edge(block.begin(text.file.size())) - stream_.position());
  count_lines_from_here();
}

std::optional<std::string_view> RowReader::next() {
  while (stream_.position() != last_edge_) {
    row_ = {.offset = stream_.position(), .line = next_line_};
    std::string_view text = peek_row();
    if (text.empty()) break;
    const std::size_t count = std::min(extent_.length + 1, text.size());
    if (!last_edge_ && row_.offset + count >= end_) {
      last_edge_ = find_edge(end_);
      text = peek(count);
    }
    const bool completes_crlf = is_after_cr_ && text.front() == '\n';
    const std::string_view row = text.substr(0, extent_.length);
    next_line_ += (completes_crlf ? 0 : 1) + (extent_.has_line_breaks ? count_line_ends(row) : 0);
    pass(count);
    if (!row.empty() && !dialect_.is_comment(row)) return row;
  }
  return std::nullopt;
}

void RowReader::count_lines_from_here() {
  first_offset_ = stream_.position();
  next_line_ = 1;
  row_ = {.offset = first_offset_, .line = next_line_};
}

bool RowReader::is_last_row() {
  constexpr std::size_t kMostBlankBytes = 4 << 10;
  const std::string_view rest = peek(kMostBlankBytes);
  return rest.size() < kMostBlankBytes &&
         rest.find_first_not_of(std::string(" \r\n\"") + dialect_.separator) == std::string::npos;
}

std::string RowReader::place() const {
  if (!lines_before_ && first_offset_ <= kMaxCountedBytes) {
    lines_before_ = count_lines_before(text_.file, first_offset_);
  }
  if (!lines_before_) return fmt::format("offset {}", row_.offset);
  return fmt::format("line {}", *lines_before_ + row_.line);
}

std::string_view RowReader::peek(std::size_t count) {
  try {
    return stream_.peek(count);
  } catch (const InputError& error) {
    if (text_.is_plain()) throw;
    throw InputError(fmt::format("{}, near line {}", error.what(), row_.line));
  }
}

/// Sets `extent_`, and returns text that holds the row and its line end.
std::string_view RowReader::peek_row() {
  for (std::size_t wanted = 1;;) {
    const std::string_view text = peek(wanted);
    extent_ = measure_row(text, dialect_);
    const bool is_whole = extent_.length < text.size() || text.size() < wanted;
    const bool is_too_long = extent_.length > kMaxLineBytes;
    if (extent_.is_malformed && extent_.has_line_breaks && (is_whole || is_too_long)) {
      refuse_row(
          "a quote opens and is not properly closed, so the rows after it cannot be told apart. "
          "Put the cell in quotes, and double each quote within it; for raw text set "
          "data.quotes = false");
    }
    if (is_too_long) refuse_row(too_long());
    if (is_whole) return text;
    wanted = std::min<std::size_t>((2 * text.size()) + 1, kMaxLineBytes + 1);
  }
}

/// The stream must be before `offset`.
std::uint64_t RowReader::find_edge(std::uint64_t offset) {
  const std::size_t from = offset - 1 - stream_.position();
  std::size_t line_end = 0;
  for (std::size_t wanted = from + 1;; wanted = (2 * line_end) + 1) {
    const std::string_view text = peek(wanted);
    line_end = find_line_end(text, from);
    if (line_end < text.size()) break;
    if (text.size() < wanted) return stream_.position() + text.size();
    if (line_end - from > kMaxLineBytes) refuse_row(too_long());
  }
  const std::size_t start = line_end + 1;
  const std::string_view ahead = peek(start + kLookAheadBytes).substr(start, kLookAheadBytes);
  return stream_.position() + start + find_row_start(ahead, dialect_);
}

void RowReader::pass(std::size_t count) {
  if (!last_edge_ && stream_.position() + count >= end_) last_edge_ = find_edge(end_);
  if (stream_.position() + count > last_edge_.value_or(kNoEnd)) {
    refuse_row(
        "a quoted line break hides where the next row begins, so the file cannot be cut into "
        "blocks. Set data.split_files = false");
  }
  is_after_cr_ = peek(count)[count - 1] == '\r';
  stream_.skip(count);
}

void RowReader::refuse_row(std::string_view complaint) const {
  throw InputError(fmt::format("{}, {}: {}", text_.file.label(), place(), complaint));
}

}  // namespace holdfast
