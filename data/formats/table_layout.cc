#include "data/formats/table_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/formats/table_sample.h"

namespace holdfast {
namespace {

using Rows = std::span<const SampleRow>;

bool is_number(std::string_view cell) {
  return parse_number(cell, DecimalMark::point) || parse_number(cell, DecimalMark::comma);
}

bool has_number(const SampleRow& row) { return std::ranges::any_of(row.cells, is_number); }

/// Lines without a separator, and remarks, are no part of the table whether or not it has a header.
Rows without_titles(const TableSample& sample) {
  const auto first = std::ranges::find_if(sample.rows, [&](const SampleRow& row) {
    const bool is_remark = row.text.starts_with("# ") && row.cells.size() != sample.width;
    const bool is_title = row.cells.size() == 1 && sample.width > 1 && !has_number(row);
    return !is_remark && !is_title;
  });
  return {first, sample.rows.end()};
}

/// The fullest row above the numbers: titles and names of groups leave cells empty.
std::size_t likeliest_header(Rows rows) {
  constexpr std::size_t kMostRowsAbove = 10;
  std::size_t fullest = 0;
  for (const SampleRow& row : rows) fullest = std::max(fullest, row.filled_cells());
  std::size_t best = 0;
  std::size_t best_filled = 0;
  for (std::size_t i = 0; i < std::min(rows.size(), kMostRowsAbove + 1); ++i) {
    const std::vector<std::string>& cells = rows[i].cells;
    // A column of row numbers has no name.
    const bool has_index = cells.size() > 1 && cells[0].empty() && !cells[1].empty();
    const std::size_t filled = rows[i].filled_cells() + (has_index ? 1 : 0);
    if (2 * filled > fullest && has_number(rows[i])) return 2 * best_filled > fullest ? best : i;
    if (std::min(filled, fullest) > best_filled) std::tie(best, best_filled) = std::pair(i, filled);
  }
  return best;
}

/// What a row has in the columns that hold numbers below it.
struct Contrast {
  std::size_t numbers = 0;
  std::size_t words = 0;
};

Contrast contrast_of(const SampleRow& row, Rows below, const TableSpec& spec) {
  constexpr std::size_t kEnoughRows = 16;
  const auto is_present = [&](const std::string& cell) {
    return !cell.empty() && std::ranges::count(spec.missing, cell) == 0;
  };
  Contrast contrast;
  for (std::size_t column = 0; column < row.cells.size(); ++column) {
    if (!is_present(row.cells[column])) continue;
    int votes = 0;
    for (const SampleRow& other : below.first(std::min(below.size(), kEnoughRows))) {
      if (column >= other.cells.size() || !is_present(other.cells[column])) continue;
      votes += is_number(other.cells[column]) ? 1 : -1;
    }
    if (is_number(row.cells[column])) {
      contrast.numbers += votes >= 0 ? 1 : 0;
    } else {
      contrast.words += votes > 0 ? 1 : 0;
    }
  }
  return contrast;
}

/// Columns called 0, 1, 2 or 2019, 2020, 2021, with at least `fewest` such names.
bool counts_up(const SampleRow& row, std::size_t fewest) {
  std::vector<float> numbers;
  for (const std::string& cell : row.cells) {
    if (const std::optional<float> number = parse_number(cell)) numbers.push_back(*number);
  }
  return numbers.size() >= fewest &&
         (numbers[0] == 0 || (numbers[0] >= 1900 && numbers[0] < 2100)) &&
         std::ranges::adjacent_find(numbers, [](float a, float b) { return b != a + 1; }) ==
             numbers.end();
}

struct Agreement {
  std::size_t names = 0;
  bool is_in_order = true;
};

Agreement compare_names(std::span<const std::string> cells, const TableSpec& spec) {
  std::map<std::string, std::size_t> places;
  for (const std::string& name : spec.columns) places.emplace(loose_name(name), places.size());
  Agreement agreement;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const auto found = places.find(loose_name(cells[i]));
    if (found == places.end() || is_number(cells[i])) continue;
    ++agreement.names;
    agreement.is_in_order = agreement.is_in_order && found->second == i;
  }
  return agreement;
}

bool is_header(const TextFile& text, Rows rows, const TableSpec& spec) {
  if (spec.header) return *spec.header;
  const SampleRow& row = rows.front();
  const Rows below = rows.subspan(1);
  const Contrast contrast = contrast_of(row, below, spec);
  if (spec.columns.empty()) {
    return contrast.words >= contrast.numbers || counts_up(row, contrast.words > 0 ? 2 : 3);
  }
  const NumberedHeader numbered = spec.literal ? NumberedHeader::no : find_numbered_header(rows);
  if (numbered == NumberedHeader::perhaps) {
    text.file.refuse(fmt::format(
        "begins with {}, which may be a header as pandas writes it, or a row. Set data.header to "
        "true or false",
        quoted_excerpt(row.text)));
  }
  if (numbered == NumberedHeader::yes) return true;
  const std::size_t names = compare_names(row.cells, spec).names;
  return 2 * names > row.filled_cells() ||
         (contrast.numbers == 0 && contrast.words > 0 && contrast.words + names > 1);
}

DecimalMark find_decimal_mark(Rows rows, char separator, const TableSpec& spec) {
  if (spec.decimal) return *spec.decimal == ',' ? DecimalMark::comma : DecimalMark::point;
  if (separator == ',') return DecimalMark::point;
  bool has_points = false;
  bool has_commas = false;
  for (const SampleRow& row : rows) {
    if (row.text.find_first_of(".,") == std::string::npos) continue;
    for (const std::string& cell : row.cells) {
      const DecimalMark mark = evident_mark(cell);
      has_points = has_points || mark == DecimalMark::point;
      has_commas = has_commas || mark == DecimalMark::comma;
    }
  }
  if (has_points != has_commas) return has_points ? DecimalMark::point : DecimalMark::comma;
  // Semicolons come from countries that write decimal commas, but not only.
  return has_points || separator == ';' ? DecimalMark::unknown : DecimalMark::point;
}

void name_by_header(const SampleRow& row, const TableSpec& spec, TextTableLayout& layout) {
  layout.header = row.text;
  // The reader begins at the header's line end.
  layout.body = {.offset = row.end, .line = row.place.line + count_line_ends(row.text)};
  layout.names = row.cells;
  if (layout.names.front().starts_with("# ")) layout.names.front().erase(0, 2);  // numpy.savetxt
  const std::size_t named = row.cells.rend() - std::find_if(row.cells.rbegin(), row.cells.rend(),
                                                            [](auto& c) { return !c.empty(); });
  if (named == spec.columns.size() && compare_names(layout.names, spec).is_in_order) {
    std::ranges::copy(spec.columns, layout.names.begin());
  } else if (named == spec.columns.size() + 1 && layout.names.front().empty() && !spec.literal &&
             compare_names(std::span(layout.names).subspan(1), spec).is_in_order) {
    std::ranges::copy(spec.columns, layout.names.begin() + 1);
  }
  // The header and the data need not agree on separators at the end of the line.
  layout.names.resize(std::clamp(layout.padded_width, named, layout.names.size()));
}

void name_without_header(const TextFile& text, const TableSample& sample, Rows rows,
                         const TableSpec& spec, TextTableLayout& layout) {
  const bool has_titles = rows.size() < sample.rows.size();
  layout.body = spec.reads_every_row && !has_titles ? sample.start : rows.front().place;
  layout.naming =
      spec.columns.empty() ? TextTableLayout::Naming::numbered : TextTableLayout::Naming::job;
  layout.names = spec.columns;
  if (spec.columns.empty()) {
    while (layout.names.size() < sample.width) {
      layout.names.push_back(fmt::format("{}{}", kNumberedColumn, layout.names.size() + 1));
    }
    return;
  }
  const auto fits = [&](const SampleRow& row) {
    return row.cells.size() >= spec.columns.size() &&
           std::all_of(row.cells.begin() + std::ssize(spec.columns), row.cells.end(),
                       [](const std::string& cell) { return cell.empty(); });
  };
  if (std::ranges::none_of(rows, fits)) {
    text.file.refuse(fmt::format("has {} in a row, but data.columns names {}. Line {} is {}",
                                 counted(sample.width, "cell"), spec.columns.size(),
                                 rows.front().place.line, quoted_excerpt(rows.front().text)));
  }
}

/// R's write.table begins each row with a name of its own, and has no cell for that in the header.
/// A header that has only lost a name looks much the same, and so do decimal commas among commas.
bool has_row_names(const TableSample& sample, const TableSpec& spec) {
  if (spec.literal || spec.header == false || spec.columns.size() == sample.width ||
      sample.rows.size() < 2 || sample.width < 3) {
    return false;
  }
  const SampleRow& header = sample.rows.front();
  const Rows rows = Rows(sample.rows).subspan(1);
  if (header.cells.size() + 1 != sample.width || header.filled_cells() != header.cells.size()) {
    return false;
  }
  std::set<std::string_view> names;
  bool are_quoted = header.text.starts_with('"');
  bool count_rows = true;
  bool are_words = true;
  bool fills_last = false;
  for (const SampleRow& row : rows) {
    if (row.cells.size() != sample.width) continue;
    if (!names.insert(row.cells.front()).second) return false;
    are_quoted = are_quoted && row.text.starts_with('"');
    count_rows = count_rows && row.cells.front() == std::to_string(names.size());
    are_words = are_words && !is_number(row.cells.front());
    fills_last = fills_last || !row.cells.back().empty();
  }
  const bool are_evident = !has_number(header) && has_number(rows.front()) &&
                           sample.dialect.separator != ',' && (count_rows || are_words);
  return fills_last && (are_quoted || are_evident);
}

void tally_first_rows(const TableSample& sample, Rows rows, const TableSpec& spec,
                      TextTableLayout& layout) {
  layout.first_rows = TableTally(layout.names.size(), layout.dialect.separator);
  layout.first_rows.is_whole = sample.is_whole;
  if (spec.literal) return;
  const MissingMarkers markers(spec.missing);
  RowSplitter splitter;
  for (const SampleRow& row : rows) {
    if (row.text == layout.header || !splitter.split(row.text, layout.dialect)) continue;
    layout.first_rows.add(splitter, markers, &row != &rows.back());
  }
  layout.has_quoted_names = !layout.header.empty() && splitter.split(layout.header, layout.dialect);
  for (std::size_t i = 0; layout.has_quoted_names && i < splitter.cells().size(); ++i) {
    layout.has_quoted_names = splitter.is_quoted(i) || splitter.cells()[i].empty();
  }
}

}  // namespace

NumberedHeader find_numbered_header(Rows rows) {
  constexpr std::size_t kBeyondChance = 32;
  const std::vector<std::string>& cells = rows.front().cells;
  const std::size_t first = !cells.empty() && cells[0].empty() ? 1 : 0;
  const std::size_t count = cells.size() - first;
  const Rows below = rows.subspan(1);
  if (count < 2 || below.empty()) return NumberedHeader::no;
  bool stands_out = count >= kBeyondChance;
  for (std::size_t column = first; column < cells.size(); ++column) {
    if (cells[column] != std::to_string(column - first)) return NumberedHeader::no;
    // pandas writes a 1 among fractions as 1.0.
    const auto is_whole = [&](const SampleRow& row) {
      return column < row.cells.size() && !row.cells[column].empty() &&
             row.cells[column].find_first_not_of("-0123456789") == std::string::npos;
    };
    const auto is_filled = [&](const SampleRow& row) {
      return column < row.cells.size() && !row.cells[column].empty();
    };
    stands_out = stands_out ||
                 (std::ranges::none_of(below, is_whole) && std::ranges::any_of(below, is_filled));
  }
  // Many a table of two columns begins with 0 and 1.
  if (count == 2)
    return stands_out && below.size() >= 10 ? NumberedHeader::perhaps : NumberedHeader::no;
  return stands_out ? NumberedHeader::yes : NumberedHeader::perhaps;
}

TextTableLayout find_layout(const TextFile& text, const TableSpec& spec) {
  TableSample sample = sample_table(text, spec);
  const bool is_named = has_row_names(sample, spec);
  if (is_named) sample.rows.front().cells.emplace(sample.rows.front().cells.begin());
  TextTableLayout layout{.dialect = sample.dialect,
                         .names = spec.columns,
                         .padded_width = sample.width,
                         .has_long_quotes = sample.has_long_quotes};
  const Rows rows = without_titles(sample);
  if (rows.empty()) text.file.refuse("has no rows, only blank lines and comments");

  const std::size_t candidate = is_named ? 0 : likeliest_header(rows);
  const SampleRow* first = &rows.front();
  Rows data = rows;
  if (!rows[candidate].cells.empty() &&
      (is_named || is_header(text, rows.subspan(candidate), spec))) {
    first = &rows[candidate];
    data = rows.subspan(candidate + 1);
    if (!first->flaw.empty()) {
      throw InputError(
          fmt::format("{}, line {}: {}", text.file.label(), first->place.line, first->flaw));
    }
    name_by_header(*first, spec, layout);
  } else {
    name_without_header(text, sample, rows, spec, layout);
  }
  layout.decimal = find_decimal_mark(data, layout.dialect.separator, spec);
  tally_first_rows(sample, data, spec, layout);
  if (!spec.literal) layout.dialect.width = layout.names.size();
  layout.dialect.has_empty_lines = spec.reads_every_row && layout.names.size() == 1;

  if (is_named && !(layout.has_quoted_names && data.front().text.starts_with("\"1\""))) {
    layout.warnings.emplace_back(
        "has a name too few in its header, so its first column is taken for R's row names");
  }
  if (first != &sample.rows.front()) {
    layout.warnings.push_back(fmt::format("begins at line {}: {} is taken for a title",
                                          first->place.line,
                                          quoted_excerpt(sample.rows.front().text)));
  }
  return layout;
}

std::string loose_name(std::string_view name) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  std::string scratch;
  name = composed(name, scratch);
  std::string loose;
  bool is_after_gap = false;
  while (!name.empty()) {
    const bool is_wide_gap = name.starts_with(kNoBreakSpace);
    const char letter = name.front();
    name.remove_prefix(is_wide_gap ? kNoBreakSpace.size() : 1);
    if (is_wide_gap || std::string_view(" \t\n-_").find(letter) != std::string_view::npos) {
      is_after_gap = !loose.empty();
      continue;
    }
    if (std::exchange(is_after_gap, false)) loose += '_';
    loose += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return loose;
}

}  // namespace holdfast
