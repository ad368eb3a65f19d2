#include "data/formats/table_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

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

bool is_header(const SampleRow& row, Rows below, const TableSpec& spec) {
  if (spec.header) return *spec.header;
  const Contrast contrast = contrast_of(row, below, spec);
  if (spec.columns.empty()) {
    return contrast.words >= contrast.numbers || counts_up(row, contrast.words > 0 ? 2 : 3);
  }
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
  layout.body = {.offset = row.place.offset + row.text.size(),
                 .line = row.place.line + count_line_ends(row.text)};
  layout.names = row.cells;
  if (layout.names.front().starts_with("# ")) layout.names.front().erase(0, 2);  // numpy.savetxt
  const std::size_t named = row.cells.rend() - std::find_if(row.cells.rbegin(), row.cells.rend(),
                                                            [](auto& c) { return !c.empty(); });
  if (named == spec.columns.size() && compare_names(layout.names, spec).is_in_order) {
    std::ranges::copy(spec.columns, layout.names.begin());
  }
  // The header and the data need not agree on separators at the end of the line.
  layout.names.resize(std::clamp(layout.padded_width, named, layout.names.size()));
}

void name_without_header(const TextFile& text, const TableSample& sample, Rows rows,
                         const TableSpec& spec, TextTableLayout& layout) {
  layout.body = rows.front().place;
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

}  // namespace

TextTableLayout find_layout(const TextFile& text, const TableSpec& spec) {
  const TableSample sample = sample_table(text, spec);
  TextTableLayout layout{.dialect = sample.dialect,
                         .names = spec.columns,
                         .padded_width = sample.width,
                         .has_long_quotes = sample.has_long_quotes};
  const Rows rows = without_titles(sample);
  if (rows.empty()) text.file.refuse("has no rows, only blank lines and comments");

  const std::size_t candidate = likeliest_header(rows);
  const SampleRow* first = &rows.front();
  Rows data = rows;
  if (!rows[candidate].cells.empty() &&
      is_header(rows[candidate], rows.subspan(candidate + 1), spec)) {
    first = &rows[candidate];
    data = rows.subspan(candidate + 1);
    name_by_header(*first, spec, layout);
  } else {
    name_without_header(text, sample, rows, spec, layout);
  }
  layout.decimal = find_decimal_mark(data, layout.dialect.separator, spec);

  if (first != &sample.rows.front()) {
    layout.warnings.push_back(fmt::format("begins at line {}: {} is taken for a title",
                                          first->place.line,
                                          quoted_excerpt(sample.rows.front().text)));
  }
  if (spec.encoding.empty() && !std::ranges::all_of(sample.rows, is_valid_utf8, &SampleRow::text)) {
    layout.warnings.emplace_back("is not UTF-8, and is read as Latin-1 (Windows-1252)");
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
