#include "data/formats/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "core/base/text.h"
#include "data/formats/list_cell.h"
#include "data/formats/registry.h"
#include "data/formats/table_layout.h"

namespace holdfast {
namespace {

constexpr std::size_t kNoColumn = -1;

bool are_empty(std::span<const std::string_view> cells) {
  return std::ranges::all_of(cells, [](std::string_view cell) { return cell.empty(); });
}

bool is_word_for_total(std::string_view cell) {
  constexpr std::array<std::string_view, 6> kWords{"Total",       "TOTAL",  "Totals",
                                                   "Grand Total", "Total:", "Sum"};
  return std::ranges::find(kWords, cell) != kWords.end();
}

class TableReader final : public RecordReader {
 public:
  TableReader(const TextFile& text, const TextTableLayout& layout, const TableSpec& spec,
              Block block, std::span<const Key> keys, std::vector<std::size_t> columns)
      : layout_(layout),
        missing_(spec.missing),
        keys_(keys),
        columns_(std::move(columns)),
        texts_(keys.size()),
        rows_(text, layout.dialect, layout.body, block) {}

  Found next(Record& record) override {
    while (std::optional<std::string_view> row = rows_.next()) {
      // Files that were joined end to end repeat their beginnings.
      if (row->starts_with(kByteOrderMark)) row->remove_prefix(kByteOrderMark.size());
      if (*row == layout_.header) continue;
      if (rows_.has_line_breaks() && layout_.dialect.separator == '\t' &&
          hides_rows(*row, layout_.names.size())) {
        rows_.refuse_row(
            "a quote opens, and closes only after lines that look like rows of their own. If they "
            "are, set data.quotes = false, or put the cell in quotes and double each quote within "
            "it; if not, save the table as CSV");
      }
      if (!splitter_.split(*row, layout_.dialect)) {
        return damaged(
            "a cell's quotes do not match. Put the cell in quotes, and double each quote within "
            "it; for raw text set data.quotes = false");
      }
      if (are_empty(splitter_.cells())) continue;
      if (!layout_.header.empty() && is_word_for_total(splitter_.cells().front())) {
        return decode_unless_totals(*row, record);
      }
      return decode(record);
    }
    return Found::end;
  }
  std::string place() const override { return rows_.place(); }
  std::string damage() const override { return damage_; }

 private:
  Found decode(Record& record) {
    const std::span<const std::string_view> cells = splitter_.cells();
    const std::size_t width = layout_.names.size();
    const bool is_padded = cells.size() > width && cells.size() == layout_.padded_width &&
                           are_empty(cells.subspan(width));
    if (cells.size() != width && !is_padded) return wrong_width(cells.size());

    // A key only ever fills one of its field's vectors, and emptying all five is most of the work.
    if (!std::exchange(has_decoded_, true) || record.fields.size() != keys_.size()) {
      record.reset(keys_.size());
    }
    Field* const fields = record.fields.data();
    for (std::size_t i = 0, count = keys_.size(); i < count; ++i) {
      const std::string_view cell = columns_[i] == kNoColumn ? "" : cells[columns_[i]];
      Field& field = fields[i];
      if (cell.empty() || (!missing_.empty() && std::ranges::count(missing_, cell) > 0)) {
        field.type = Field::Type::absent;
        field.floats.clear();
        field.doubles.clear();
        field.texts.clear();
      } else if (keys_[i].use != Key::Use::number) {
        field.type = Field::Type::texts;
        if (field.texts.empty()) field.texts.emplace_back();
        field.texts[0] = keys_[i].use == Key::Use::category ? composed(cell, texts_[i]) : cell;
      } else if (const std::optional<double> exact =
                     keys_[i].takes_doubles ? double_in(cell) : std::nullopt) {
        field.clear();
        field.type = Field::Type::doubles;
        field.doubles.push_back(*exact);
      } else {
        float number = parse_short_number(cell, layout_.decimal);
        if (std::isnan(number)) {
          const std::optional<float> other = parse_cell(cell, layout_.decimal);
          if (!other && read_number_list(cell, keys_[i], field)) {
            has_decoded_ = false;  // So that the next row empties all of the field.
            continue;
          }
          if (!other) return not_a_number(columns_[i], cell);
          number = *other;
        }
        field.type = Field::Type::floats;
        field.floats.clear();
        field.doubles.clear();
        field.floats.push_back(number);
      }
    }
    return Found::record;
  }

  std::optional<double> double_in(std::string_view cell) const {
    if (!parse_number(cell, layout_.decimal)) return std::nullopt;
    std::string text(cell);
    std::ranges::replace(text, ',', '.');
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() ? std::optional(number) : std::nullopt;
  }

  Found not_a_number(std::size_t column, std::string_view cell) {
    return damaged(fmt::format("column {} holds {}, which {}",
                               quoted_excerpt(layout_.names[column]), quoted_excerpt(cell),
                               why_not_a_number(cell, layout_.decimal)));
  }

  Found decode_unless_totals(std::string_view row, Record& record) {
    kept_row_ = row;
    if (rows_.is_last_row()) return damaged("it looks like a row of totals: delete it");
    (void)splitter_.split(kept_row_, layout_.dialect);
    return decode(record);
  }

  Found wrong_width(std::size_t cells) {
    std::string_view hint;
    if (cells > layout_.names.size() && layout_.dialect.separator == ',') {
      hint = ". A text or a number with a comma in it needs quotes";
    } else if (cells < layout_.names.size() && layout_.dialect.separator == '\t') {
      hint = ". Empty cells at the end of a row need their tabs too";
    }
    return damaged(
        fmt::format("it has {}, not {}{}", counted(cells, "cell"), layout_.names.size(), hint));
  }

  Found damaged(std::string what) {
    damage_ = std::move(what);
    return Found::damage;
  }

  const TextTableLayout& layout_;
  std::span<const std::string> missing_;
  std::span<const Key> keys_;
  /// For each key.
  std::vector<std::size_t> columns_;
  std::vector<std::string> texts_;
  RowReader rows_;
  RowSplitter splitter_;
  bool has_decoded_ = false;
  std::string kept_row_;
  std::string damage_;
};

class TableFile final : public RecordFile {
 public:
  TableFile(const DataFile& file, const FileHead& head, const TableSpec& spec)
      : spec_(spec), text_(file, head, spec.encoding), layout_(find_layout(text_, spec)) {
    for (std::size_t i = 0; i < layout_.names.size(); ++i) {
      columns_.emplace(loose_name(layout_.names[i]), i);
    }
  }

  bool has_text_cells() const override { return true; }

  std::string description() const override {
    const char separator = layout_.dialect.separator;
    std::string text = separator == '\t' ? "TSV" : "CSV";
    text += layout_.header.empty() ? " with no header" : " with a header";
    if (separator != '\t' && separator != ',') {
      text += fmt::format(", separated by {}", quoted_excerpt({&separator, 1}));
    }
    if (layout_.decimal == DecimalMark::comma) text += ", with decimal commas";
    return text + text_.packing();
  }
  std::vector<std::string> keys() const override {
    std::vector<std::string> names = layout_.names;
    std::erase(names, "");
    return names;
  }
  bool has(const Key& key) const override { return column_of(key.name) != kNoColumn; }
  std::string origin_of(const Key& key) const override {
    const std::size_t column = column_of(key.name);
    return column == kNoColumn ? key.name : layout_.names[column];
  }
  std::string why_unsplittable() const override {
    if (text_.is_plain() && layout_.has_long_quotes) return "it has long cells with line breaks";
    return text_.why_unsplittable();
  }
  std::vector<std::string> warnings() const override { return layout_.warnings; }

  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    std::vector<std::size_t> columns;
    columns.reserve(keys.size());
    for (const Key& key : keys) columns.push_back(column_of(key.name));
    return std::make_unique<TableReader>(text_, layout_, spec_, block, keys, std::move(columns));
  }

 private:
  std::size_t column_of(std::string_view name) const {
    std::vector<std::size_t> alike;
    std::vector<std::size_t> same;
    for (auto [entry, end] = columns_.equal_range(loose_name(name)); entry != end; ++entry) {
      (layout_.names[entry->second] == name ? same : alike).push_back(entry->second);
    }
    std::vector<std::size_t>& found = same.empty() ? alike : same;
    if (found.size() > 1) {
      std::ranges::sort(found);
      text_.file.refuse(fmt::format("has {} twice, as columns {} and {}: rename one",
                                    quoted_excerpt(name), found[0] + 1, found[1] + 1));
    }
    if (!found.empty()) return found.front();
    if (layout_.naming == TextTableLayout::Naming::numbered && !name.starts_with(kNumberedColumn)) {
      text_.file.refuse(fmt::format(
          "seems to have no header, so no column is called {}. Name its {} in data.columns, or set "
          "data.header = true if line {} is one",
          quoted_excerpt(name), counted(layout_.names.size(), "column"), layout_.body.line));
    }
    return kNoColumn;
  }

  const TableSpec& spec_;
  TextFile text_;
  TextTableLayout layout_;
  /// By loose name.
  std::unordered_multimap<std::string, std::size_t> columns_;
};

/// Text that would pass for a table of nonsense.
void refuse_other_text(const DataFile& file, std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  const auto starts_with = [&](auto... starts) { return (text.starts_with(starts) || ...); };
  if (starts_with("version https://git-lfs")) {
    file.refuse("is a Git LFS pointer, not the data: run `git lfs pull`");
  }
  if (starts_with("<!DOCTYPE", "<!doctype", "<html", "<?xml")) {
    file.refuse("is HTML or XML, not a table: did its download fail?");
  }
  if (starts_with("{\"", "{\n", "{\r", "{ ", "[{", "[\n", "[\r")) {
    file.refuse("is JSON, which cannot be read: convert it to CSV or TFRecord");
  }
}

}  // namespace

bool is_table(const FileHead& head) { return is_text(head); }

std::unique_ptr<RecordFile> open_table(const DataFile& file, const FileHead& head,
                                       const DataSpec& data) {
  refuse_other_text(file, text_of(head));
  return std::make_unique<TableFile>(file, head, data.table);
}

Format BuiltInFormats::table() {
  return {.name = "CSV, TSV", .recognises = is_table, .open = open_table};
}

}  // namespace holdfast
