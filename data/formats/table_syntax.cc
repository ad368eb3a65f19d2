#include "data/formats/table_syntax.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace holdfast {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

constexpr std::size_t kStride = 16;
static_assert(std::endian::native == std::endian::little);

/// A bit for each of the kStride bytes at `text`, set where one of `letters` is.
template <class... Letters>
std::uint64_t places_in_stride(const char* text, Letters... letters) {
  using Bytes [[gnu::vector_size(kStride)]] = char;
  Bytes bytes;
  std::memcpy(&bytes, text, kStride);
  const auto matches = ((bytes == letters) | ...);
#ifdef __SSE2__
  return static_cast<std::uint32_t>(__builtin_ia32_pmovmskb128(std::bit_cast<Bytes>(matches)));
#else
  const auto [low, high] = std::bit_cast<std::array<std::uint64_t, 2> >(matches);
  const auto top_bits = [](std::uint64_t word) {
    return (word & 0x8080808080808080) * 0x0002040810204081 >> 56U;
  };
  return top_bits(low) | (top_bits(high) << 8U);
#endif
}

/// Where the first of `letters` is, or the text's size.
template <class... Letters>
std::size_t find_any(std::string_view text, std::size_t at, Letters... letters) {
  for (; at + kStride <= text.size(); at += kStride) {
    const std::uint64_t places = places_in_stride(&text[at], letters...);
    if (places != 0) return at + std::countr_zero(places);
  }
  while (at < text.size() && ((text[at] != letters) && ...)) ++at;
  return at;
}

bool is_padding(char letter, char separator) {
  return letter == ' ' || (letter == '\t' && separator != '\t');
}

/// A bit for each of the first 64 bytes of `text`, set where `letter` is.
std::uint64_t places_of(char letter, std::string_view text) {
  text = text.substr(0, 64);
  std::uint64_t places = 0;
  std::size_t at = 0;
  for (; at + kStride <= text.size(); at += kStride) {
    places |= places_in_stride(&text[at], letter) << at;
  }
  if (at > 0) {
    const std::size_t last = text.size() - kStride;
    return places | (places_in_stride(&text[last], letter) << last);
  }
  for (; at < text.size(); ++at) places |= std::uint64_t{text[at] == letter} << at;
  return places;
}

std::string_view trimmed(std::string_view cell, char separator) {
  while (!cell.empty() && is_padding(cell.front(), separator)) cell.remove_prefix(1);
  while (!cell.empty() && is_padding(cell.back(), separator)) cell.remove_suffix(1);
  return cell;
}

bool starts_field(std::string_view row, std::size_t at, char separator) {
  while (at > 0 && row[at - 1] != separator && is_padding(row[at - 1], separator)) --at;
  return at == 0 || row[at - 1] == separator;
}

std::size_t find_closing_quote(std::string_view text, std::size_t at, char escape) {
  if (escape == '"') {
    while ((at = text.find('"', at)) != kNone && text.substr(at + 1).starts_with('"')) at += 2;
    return at;
  }
  while ((at = find_any(text, at, '"', escape)) < text.size() && text[at] == escape) at += 2;
  return at < text.size() ? at : kNone;
}

RowExtent measure_from(std::string_view text, char separator, char escape, bool is_in_quotes) {
  RowExtent row;
  for (std::size_t at = 0;; ++at) {
    if (is_in_quotes) {
      const std::size_t end = std::min(find_closing_quote(text, at, escape), text.size());
      if (find_any(text.substr(0, end), at, '\n', '\r') < end) row.has_line_breaks = true;
      if (end == text.size()) return {end, row.has_line_breaks, true};
      at = end + 1;
      while (at < text.size() && text[at] != separator && is_padding(text[at], separator)) ++at;
      if (at < text.size() && text[at] != separator && text[at] != '\n' && text[at] != '\r') {
        row.is_malformed = true;
      }
    }
    at = find_any(text, at, '\n', '\r', '"');
    row.length = at;
    if (at == text.size() || text[at] != '"') return row;
    is_in_quotes = starts_field(text, at, separator);
    row.has_stray_quotes = row.has_stray_quotes || !is_in_quotes;
  }
}

/// For the row that begins `text`. Spark writes its first quote in any row of a file, and parts of
/// one table must be read alike, so this goes by the row and not by a sample.
char escape_of_row(std::string_view text, const Dialect& dialect) {
  if (dialect.escape) return *dialect.escape;
  const std::string_view line = text.substr(0, find_any(text, 0, '\n', '\r'));
  if (line.find("\\\"") == kNone) return '"';
  const auto is_well_formed = [&](char escape) {
    const RowExtent row = measure_from(line, dialect.separator, escape, false);
    return !row.is_malformed && !row.has_stray_quotes;
  };
  return !is_well_formed('"') && is_well_formed('\\') ? '\\' : '"';
}

}  // namespace

RowExtent measure_row(std::string_view text, const Dialect& dialect) {
  if (!dialect.has_quotes || dialect.is_comment(text)) return {find_any(text, 0, '\n', '\r')};
  const RowExtent row = measure_from(text, dialect.separator, dialect.escape.value_or('"'), false);
  const bool is_faulty = row.is_malformed || row.has_stray_quotes || row.has_line_breaks;
  if (!is_faulty || dialect.escape || escape_of_row(text, dialect) == '"') return row;
  return measure_from(text, dialect.separator, '\\', false);
}

RowExtent measure_rest_of_row(std::string_view text, const Dialect& dialect) {
  return measure_from(text, dialect.separator, dialect.escape.value_or('"'), true);
}

bool begins_with_rows(std::string_view text, const Dialect& dialect) {
  constexpr std::size_t kEnough = 8;
  if (dialect.width == 0 || !dialect.has_quotes) return true;
  RowSplitter splitter;
  std::size_t fitting = 0;
  std::size_t others = 0;
  while (fitting < others + kEnough && others < fitting + kEnough) {
    const std::string_view row = text.substr(0, measure_row(text, dialect).length);
    if (row.size() == text.size()) break;
    text.remove_prefix(row.size() + 1);
    if (dialect.is_comment(row) || is_blank_row(row, dialect)) continue;
    ++(splitter.split(row, dialect) && splitter.has_width(dialect.width) ? fitting : others);
  }
  return fitting >= others;
}

bool is_blank_row(std::string_view text, const Dialect& dialect) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == dialect.separator || letter == '\n' || letter == '\r') continue;
    if (is_padding(letter, dialect.separator)) continue;
    const std::string_view rest = text.substr(at);
    if (!dialect.has_quotes || !rest.starts_with("\"\"") || rest.starts_with("\"\"\""))
      return false;
    ++at;
  }
  return true;
}

std::size_t find_row_start(std::string_view text, const Dialect& dialect) {
  if (!dialect.has_quotes) return 0;
  struct Reading {
    std::size_t at = 0;
    std::size_t faults = 0;

    void pass(const RowExtent& row) {
      at += row.length + 1;
      faults += row.is_malformed ? 1 : 0;
    }
  };
  Reading unquoted;
  Reading quoted;
  quoted.pass(measure_rest_of_row(text, dialect));
  const std::size_t first_end = quoted.at;
  if (first_end > text.size()) return 0;
  while (std::min(unquoted.at, quoted.at) <= text.size()) {
    if (unquoted.at == quoted.at) return quoted.at;
    Reading& behind = unquoted.at < quoted.at ? unquoted : quoted;
    behind.pass(measure_row(text.substr(behind.at), dialect));
  }
  return quoted.faults < unquoted.faults ? first_end : 0;
}

std::size_t find_line_end(std::string_view text, std::size_t from) {
  return find_any(text, std::min(from, text.size()), '\n', '\r');
}

std::size_t count_line_ends(std::string_view text) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = find_any(text, at, '\n', '\r')) < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) ++count;
  }
  return count;
}

bool hides_rows(std::string_view row, std::size_t width) {
  std::size_t lines = 0;
  for (std::size_t begin = 0, end = 0; begin < row.size(); begin = end + 1) {
    end = find_line_end(row, begin);
    if (end == begin) continue;
    const auto tabs = std::ranges::count(row.substr(begin, end - begin), '\t');
    if (tabs == 0 || static_cast<std::size_t>(tabs) + 1 != width) return false;
    ++lines;
  }
  return lines > 1;
}

bool RowSplitter::split(std::string_view row, const Dialect& dialect) {
  // A space that separates also pads, so that a run of them is one separator.
  if (dialect.separator != ' ' && (!dialect.has_quotes || row.find('"') == kNone)) {
    split_unquoted(row, dialect.separator);
    return !is_too_wide();
  }
  const char escape = escape_of_row(row, dialect);
  quoted_.clear();
  cells_.clear();
  count_ = 0;
  unescaped_.clear();
  // Cells point into it, so it must not move.
  if (unescaped_.capacity() < row.size()) unescaped_.reserve(row.size());

  const char separator = dialect.separator;
  const auto skip_padding = [&] {
    while (!row.empty() && is_padding(row.front(), separator)) row.remove_prefix(1);
  };
  while (true) {
    skip_padding();
    if (dialect.has_quotes && row.starts_with('"')) {
      if (!take_quoted(row, escape)) return false;
      quoted_.resize(cells_.size());
      quoted_.back() = 1;
      if (!row.starts_with(separator)) skip_padding();
      if (!row.empty() && row.front() != separator) return false;
    } else {
      const std::size_t end = find_any(row, 0, separator);
      cells_.push_back(trimmed(row.substr(0, end), separator));
      row.remove_prefix(end);
    }
    count_ = cells_.size();
    if (is_too_wide()) return false;
    if (row.empty()) return true;
    row.remove_prefix(1);
  }
}

bool RowSplitter::has_width(std::size_t width) const {
  return count_ >= width && std::ranges::all_of(cells().subspan(width),
                                                [](std::string_view cell) { return cell.empty(); });
}

/// Cells are short and uneven, so a search for each one's end would be mostly mispredicted.
void RowSplitter::split_unquoted(std::string_view row, char separator) {
  quoted_.clear();
  std::size_t count = 0;
  std::size_t begin = 0;
  for (std::size_t at = 0; at <= row.size() && count <= kMaxTableColumns; at += 64) {
    std::uint64_t ends = places_of(separator, row.substr(at));
    if (row.size() - at < 64) ends |= 1ULL << (row.size() - at);
    if (cells_.size() < count + 64) cells_.resize(count + 64);
    for (std::string_view* const cells = cells_.data(); ends != 0; ends &= ends - 1) {
      const std::size_t end = at + std::countr_zero(ends);
      cells[count++] = {row.data() + begin, end - begin};
      begin = end + 1;
    }
  }
  count_ = count;
  if (row.find(' ') == kNone && (separator == '\t' || row.find('\t') == kNone)) return;
  for (std::string_view& cell : std::span(cells_).first(count)) cell = trimmed(cell, separator);
}

bool RowSplitter::take_quoted(std::string_view& rest, char escape) {
  const std::size_t end = find_closing_quote(rest, 1, escape);
  if (end == kNone) return false;
  const std::string_view inside = rest.substr(1, end - 1);
  rest.remove_prefix(end + 1);
  if (find_any(inside, 0, escape, '\r') == inside.size()) {
    cells_.push_back(inside);
    return true;
  }
  // A line break is the same text whichever system saved it.
  const std::size_t begin = unescaped_.size();
  for (std::size_t i = 0; i < inside.size(); ++i) {
    const std::string_view pair = inside.substr(i, 2);
    if (pair == "\r\n" || (pair[0] == escape && (pair.back() == '"' || pair.back() == escape))) ++i;
    unescaped_ += inside[i] == '\r' ? '\n' : inside[i];
  }
  cells_.push_back(std::string_view(unescaped_).substr(begin));
  return true;
}

}  // namespace holdfast
