#include "data/formats/table_sample.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <map>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/formats/numbers.h"

namespace holdfast {
namespace {

constexpr std::size_t kReadBytes = 32 << 10;
constexpr std::size_t kMostRows = 100;
/// Fewer rows are enough if they are wide, but a title above the table must not use them up.
constexpr std::size_t kEnoughRows = 12;
constexpr std::size_t kMostTitleRows = 10;

class TooWideError : public InputError {
 public:
  using InputError::InputError;
};

/// A sample under one dialect, and how well that suits it.
struct Attempt {
  TableSample sample;
  std::size_t score = 0;
  /// What ended the sample early.
  std::exception_ptr refusal;
  bool is_too_wide = false;

  bool has_bad_quotes() const {
    return refusal || std::ranges::any_of(sample.rows, [](auto& row) { return row.cells.empty(); });
  }
};

void collect_rows(const TextFile& text, TextPlace start, const WidthCheck& check,
                  TableSample& sample) {
  RowReader reader(text, sample.dialect, start, {}, kReadBytes);
  RowSplitter splitter;
  while (const std::optional<std::string_view> row = reader.next()) {
    SampleRow taken{.place = reader.row_place(),
                    .end = reader.row_end(),
                    .text = std::string(*row),
                    .flaw = reader.flaw()};
    if (splitter.split(*row, sample.dialect)) {
      if (check) check(splitter.cells().size());
      taken.cells.assign(splitter.cells().begin(), splitter.cells().end());
      if (taken.filled_cells() == 0) continue;
    } else if (splitter.is_too_wide()) {
      if (check) check(splitter.cells().size());
      throw TooWideError(fmt::format("{}, {}: it has more than the limit of {}", text.file.label(),
                                     reader.place(), counted(kMaxTableColumns, "column")));
    }
    sample.has_long_quotes |=
        reader.has_line_breaks() && row->size() > RowReader::kLookAheadBytes / 4;
    sample.rows.push_back(std::move(taken));
    const bool is_far = reader.row_place().offset + (2 * row->size()) > kReadBytes;
    if (sample.rows.size() >= (is_far ? kEnoughRows : kMostRows)) return;
  }
  sample.is_whole = true;
}

/// Sets the width, and scores a point for each row of that width.
void judge(Attempt& attempt, std::size_t named_columns) {
  const std::vector<SampleRow>& rows = attempt.sample.rows;
  std::map<std::size_t, std::size_t> rows_by_width;
  bool separates = false;
  for (const SampleRow& row : rows) {
    if (row.cells.size() > 1) ++rows_by_width[row.cells.size()];
    separates = separates || row.filled_cells() > 1;
  }
  if (!separates && !rows_by_width.contains(named_columns)) return;
  std::size_t width = 0;
  std::size_t count = 0;
  for (const auto& entry : rows_by_width) {
    if (entry.second >= count) std::tie(width, count) = entry;
  }
  const auto first = std::ranges::find_if(rows, [](auto& row) { return row.cells.size() > 1; });
  const std::size_t titles = std::min<std::size_t>(first - rows.begin(), kMostTitleRows);
  std::size_t separated = 0;
  for (const auto& entry : rows_by_width) separated += entry.second;
  if (2 * separated <= rows.size() - titles) return;
  attempt.sample.width = width;
  attempt.score = count + (width == named_columns ? kMostRows : 0);
}

Attempt try_dialect(const TextFile& text, TextPlace start, const TableSpec& spec, char separator,
                    bool has_quotes, const WidthCheck& check) {
  Attempt attempt{
      .sample = {
          .dialect = {.separator = separator, .has_quotes = has_quotes, .comment = spec.comment}}};
  attempt.sample.start = start;
  attempt.sample.dialect.escape = spec.literal ? spec.escape.value_or('"') : spec.escape;
  try {
    collect_rows(text, start, check, attempt.sample);
  } catch (const TooWideError&) {
    attempt.refusal = std::current_exception();
    attempt.is_too_wide = true;
  } catch (const InputError&) {
    attempt.refusal = std::current_exception();
  }
  judge(attempt, spec.columns.size());
  return attempt;
}

Attempt try_separator(const TextFile& text, TextPlace start, const TableSpec& spec, char separator,
                      const WidthCheck& check) {
  if (!spec.quotes) return try_dialect(text, start, spec, separator, false, check);
  Attempt quoted = try_dialect(text, start, spec, separator, true, check);
  if (separator != '\t' || !quoted.has_bad_quotes()) return quoted;
  // Spreadsheets quote in TSV too, but for most programs a quote is just a character there.
  Attempt bare = try_dialect(text, start, spec, separator, false, check);
  return bare.score > quoted.score ? bare : quoted;
}

/// One column of texts has spaces too, so this takes even rows that are mostly numbers. R leaves
/// out the name of its first column, and numpy.savetxt puts a # before the names.
bool is_separated_by_spaces(TableSample& sample) {
  if (sample.width < 2 || sample.rows.empty()) return false;
  SampleRow& first = sample.rows.front();
  if (first.text.starts_with("# ") && first.cells.size() == sample.width + 1) {
    first.cells.erase(first.cells.begin());
  }
  const std::size_t names = first.cells.size() + (first.text.starts_with('"') ? 1 : 0);
  const auto is_even = [&](const SampleRow& row) {
    const auto numbers =
        static_cast<std::size_t>(std::ranges::count_if(row.cells, [](const std::string& cell) {
          return parse_cell(cell, DecimalMark::point).has_value();
        }));
    return row.cells.size() == sample.width &&
           (2 * numbers > sample.width || numbers > 1 || row.text.find('"') != std::string::npos);
  };
  const auto rest = std::span(sample.rows).subspan(sample.rows.size() > 1 ? 1 : 0);
  return names >= sample.width && first.cells.size() <= sample.width &&
         10 * std::ranges::count_if(rest, is_even) >= 9 * std::ssize(rest);
}

}  // namespace

std::size_t SampleRow::filled_cells() const {
  return std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
}

TableSample sample_table(const TextFile& text, const TableSpec& spec, const WidthCheck& check) {
  constexpr std::size_t kLookBytes = 4 << 10;
  TextStream stream(text, 0, kLookBytes);
  std::string_view head = stream.peek(kLookBytes).substr(0, kLookBytes);
  const bool is_short = head.size() < kLookBytes;
  TextPlace start{.offset = head.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0};
  head.remove_prefix(start.offset);

  // Where they suit equally well, commas are more likely to be decimal marks.
  std::vector<char> separators{'\t', ';', ',', '|'};
  constexpr std::string_view kExcelHint = "sep=";
  if (head.starts_with(kExcelHint) && find_line_end(head, 0) == kExcelHint.size() + 1) {
    separators = {head[kExcelHint.size()]};
    start.offset += kExcelHint.size() + 1;
  } else if (is_short || count_line_ends(head) > 2) {
    std::erase_if(separators, [&](char letter) { return head.find(letter) == std::string::npos; });
  }
  if (spec.delimiter) separators = {*spec.delimiter};

  std::optional<Attempt> best;
  std::exception_ptr too_wide;
  for (const char separator : separators) {
    Attempt attempt = try_separator(text, start, spec, separator, check);
    if (attempt.is_too_wide && attempt.sample.rows.size() < 2) too_wide = attempt.refusal;
    if (attempt.score > (best ? best->score : 0)) best = std::move(attempt);
  }
  if (!best && too_wide) std::rethrow_exception(too_wide);
  if (!best && !spec.delimiter && !spec.literal && spec.columns.size() != 1) {
    Attempt spaced = try_separator(text, start, spec, ' ', {});
    if (is_separated_by_spaces(spaced.sample)) best = std::move(spaced);
    if (best && check) check(best->sample.width);
  }
  if (!best) best = try_separator(text, start, spec, spec.delimiter.value_or(','), check);
  // The reader meets the same fault after the sound rows, if it gets that far.
  if (best->refusal && best->sample.rows.size() < 2) std::rethrow_exception(best->refusal);
  return std::move(best->sample);
}

}  // namespace holdfast
