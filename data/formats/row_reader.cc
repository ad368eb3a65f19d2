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
      next_line_(body.line),
      body_offset_(body.offset) {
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
    // The body may begin with the header's line end, and some programs end lines with CR CR LF.
    const bool is_empty_row = dialect_.has_empty_lines && row.empty() && !completes_crlf &&
                              row_.offset != body_offset_ &&
                              !(is_after_cr_ && text.starts_with("\r\n"));
    next_line_ += (completes_crlf ? 0 : 1) + (extent_.has_line_breaks ? count_line_ends(row) : 0);
    pass(count);
    const std::string_view decoded = decoder_.decode(row);
    if (is_empty_row || (!row.empty() && !dialect_.is_comment(decoded))) return decoded;
  }
  return std::nullopt;
}

void RowReader::count_lines_from_here() {
  first_offset_ = stream_.position();
  next_line_ = 1;
  row_ = {.offset = first_offset_, .line = next_line_};
}

bool RowReader::is_last_row(std::string_view& row) {
  // A spreadsheet may end with thousands of rows of separators. Each empty line may ask, though.
  const std::size_t most = row.empty() ? 64 : 1 << 20;
  const auto is_blank = [&](std::string_view rest) {
    // The text may end between two quotes.
    return is_blank_row(rest.substr(0, rest.find_last_not_of('"') + 1), dialect_);
  };
  if (!is_blank(peek(0).substr(0, most))) return false;
  row = kept_row_ = row;
  for (std::size_t wanted = 64; wanted <= most; wanted *= 2) {
    const std::string_view rest = peek(wanted).substr(0, wanted);
    if (!is_blank(rest)) return false;
    if (rest.size() < wanted) return true;
  }
  return false;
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
    if (text_.compression == Compression::none) throw;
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
          "Put the cell in quotes, and double each quote within it. For raw text set "
          R"(data.quotes = false, and if quotes are written \" set data.escape = '\')");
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
  return stream_.position() + line_end + 1 + find_row_behind(line_end + 1);
}

/// How far behind `start`, which is so far ahead of the stream and follows a line end, a row
/// begins.
std::size_t RowReader::find_row_behind(std::size_t start) {
  const auto ahead = [&](std::size_t from, std::size_t count) {
    return peek(start + from + count).substr(start + from, count);
  };
  const std::string_view near = ahead(0, kLookAheadBytes);
  const std::size_t found = find_row_start(near, dialect_);
  if (begins_with_rows(near.substr(std::min(found, near.size())), dialect_)) return found;
  if (found > 0 && begins_with_rows(near, dialect_)) return 0;
  for (std::size_t wanted = kLookAheadBytes; wanted <= kMaxLineBytes; wanted *= 2) {
    const std::string_view text = ahead(0, wanted);
    const RowExtent rest = measure_rest_of_row(text, dialect_);
    if (rest.length == text.size() && text.size() == wanted) continue;
    const std::size_t end = std::min(rest.length + 1, text.size());
    return !rest.is_malformed && begins_with_rows(ahead(end, kLookAheadBytes), dialect_) ? end
                                                                                         : found;
  }
  return found;
}

void RowReader::pass(std::size_t count) {
  if (!last_edge_ && stream_.position() + count >= end_) last_edge_ = find_edge(end_);
  if (stream_.position() + count > last_edge_.value_or(kNoEnd)) {
    throw UncuttableError(fmt::format(
        "{}, {}: a quoted line break hides where the next row begins, so the file cannot be cut "
        "into blocks. Set data.split_files = false",
        text_.file.label(), place()));
  }
  is_after_cr_ = peek(count)[count - 1] == '\r';
  stream_.skip(count);
}

void RowReader::refuse_row(std::string_view complaint) const {
  throw InputError(fmt::format("{}, {}: {}", text_.file.label(), place(), complaint));
}

}  // namespace holdfast
