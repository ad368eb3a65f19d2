#include "data/formats/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "core/base/text.h"
#include "data/formats/column_names.h"
#include "data/formats/registry.h"
#include "data/formats/table_cells.h"

namespace holdfast {
namespace {

constexpr std::string_view kDoubtOfTotals =
    "it looks like a row of totals. Set data.totals = true to pass over it, or false if it is an "
    "example";

class TableReader final : public RecordReader {
 public:
  TableReader(const TextFile& text, const TextTableLayout& layout, const TableSpec& spec,
              const TableStudy& study, Block block, std::span<const Key> keys,
              std::span<const std::size_t> columns)
      : layout_(layout),
        spec_(spec),
        study_(study),
        key_count_(keys.size()),
        cells_(layout, spec, study, keys, columns),
        rows_(text, layout.dialect, layout.body, block) {}

  Found next(Record& record) override {
    while (std::optional<std::string_view> row = rows_.next()) {
      // Files that were joined end to end repeat their beginnings.
      if (row->starts_with(kByteOrderMark)) row->remove_prefix(kByteOrderMark.size());
      if (*row == layout_.header && !row->empty()) continue;
      if (!rows_.flaw().empty()) return damaged(rows_.flaw());
      if (rows_.has_line_breaks() && layout_.dialect.separator == '\t' &&
          hides_rows(*row, layout_.names.size())) {
        rows_.refuse_row(
            "a quote opens, and closes only after lines that look like rows of their own. If they "
            "are, set data.quotes = false, or put the cell in quotes and double each quote within "
            "it; if not, save the table as CSV");
      }
      if (is_blank_row(*row, layout_.dialect)) {
        if (!is_record_though_blank(*row)) continue;
        record.reset(key_count_);
        record.is_blank = true;
        return Found::record;
      }
      const bool is_last = !spec_.reads_every_row && rows_.is_last_row(*row);
      if (!splitter_.split(*row, layout_.dialect)) return unsplit();
      const LastRow kind =
          is_last ? study_.judge(splitter_.cells(), rows_.row_place().offset) : LastRow::example;
      if (kind == LastRow::doubtful) return damaged(std::string(kDoubtOfTotals));
      if (kind == LastRow::example) return decode(record);
    }
    return Found::end;
  }
  std::string place() const override { return rows_.place(); }
  std::string damage() const override { return damage_; }

 private:
  /// Only a table of one column writes an empty row as an empty line, and not at its end.
  bool is_record_though_blank(std::string_view row) {
    if (!spec_.reads_every_row) return false;
    if (row.find_first_not_of(' ') != std::string_view::npos) return true;
    return layout_.dialect.has_empty_lines && !rows_.is_last_row(row);
  }

  Found decode(Record& record) {
    const std::size_t cells = splitter_.cells().size();
    const std::size_t width = layout_.names.size();
    if (cells != width && (cells != layout_.padded_width || !splitter_.has_width(width))) {
      return wrong_width(cells);
    }
    std::optional<CellFault> fault = cells_.decode(splitter_, record);
    if (!fault) return Found::record;
    if (fault->spoils_file) rows_.refuse_row(fault->complaint);
    return damaged(std::move(fault->complaint));
  }

  Found unsplit() {
    if (splitter_.is_too_wide()) {
      return damaged("it has more than the limit of " + counted(kMaxTableColumns, "column"));
    }
    return damaged(
        "a cell's quotes do not match. Put the cell in quotes, and double each quote within "
        "it; for raw text set data.quotes = false");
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
  const TableSpec& spec_;
  const TableStudy& study_;
  std::size_t key_count_;
  CellDecoder cells_;
  RowReader rows_;
  RowSplitter splitter_;
  std::string damage_;
};

class TableFile final : public RecordFile {
 public:
  TableFile(const DataFile& file, const FileHead& head, const TableSpec& spec)
      : spec_(spec), text_(file, head), layout_(find_layout(text_, spec)) {}

  bool has_text_cells() const override { return true; }
  void add_clues(const Key& key, NumberClues& clues) const override {
    const std::size_t column = column_of(key.name);
    if (column != kNoColumn) clues = clues.with(study_.overview().clues_of(column));
  }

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
    // A file that is too large to be read in passes must take its chance with the edges of blocks.
    const bool may_be_whole = spec_.literal || text_.file.size() <= kMostRereadBytes;
    if (text_.is_plain() && layout_.has_long_quotes && may_be_whole) {
      return "it has long cells with line breaks";
    }
    return text_.why_unsplittable();
  }
  std::vector<std::string> warnings() const override {
    std::vector<std::string> lines = layout_.warnings;
    if (!spec_.totals && study_.last_row() == LastRow::totals) {
      lines.emplace_back(
          "ends with a row of totals, which is passed over. If it is an example, set data.totals "
          "= false");
    }
    return lines;
  }

  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    return std::make_unique<TableReader>(text_, layout_, spec_, study_, block, keys,
                                         columns_of(keys));
  }

 private:
  /// A block of a wide table has a row or two, which take less time than looking up their names.
  std::vector<std::size_t> columns_of(std::span<const Key> keys) const {
    const std::scoped_lock lock(mutex_);
    if (!std::ranges::equal(keys, last_names_, {}, &Key::name)) {
      last_names_.clear();
      last_columns_.clear();
      for (const Key& key : keys) {
        last_columns_.push_back(column_of(key.name));
        last_names_.push_back(key.name);
      }
    }
    return last_columns_;
  }

  std::size_t column_of(std::string_view name) const {
    if (const std::optional<std::size_t> column = names_.find(name)) return *column;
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
  TableStudy study_{text_, layout_, spec_};
  ColumnNames names_{text_.file, layout_.names};
  mutable std::mutex mutex_;
  /// The keys of the last reader, and their columns.
  mutable std::vector<std::string> last_names_;
  mutable std::vector<std::size_t> last_columns_;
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
    file.refuse("is JSON, but not records: save an object for each row, one on each line");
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
