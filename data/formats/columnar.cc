#include "data/formats/columnar.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/value.h"
#include "core/storage/url.h"
#include "data/columns/column_decoder.h"
#include "data/columns/column_file.h"
#include "data/formats/column_names.h"
#include "data/formats/registry.h"
#include "data/formats/text_numbers.h"
#include "data/limits.h"

namespace holdfast {
namespace {

/// Some row groups, or a part of one.
struct GroupRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  Block part;
};

/// Blocks share out whole row groups. If there are more blocks than those, each group is cut into
/// parts, which costs decoding some of it twice.
GroupRange groups_of(Block block, std::uint64_t groups) {
  if (groups == 0 || block.count <= groups) return {block.begin(groups), block.end(groups)};
  const std::uint64_t parts = block.count / groups;
  const std::uint64_t first = block.begin(groups * parts);
  return {.begin = first / parts,
          .end = (first / parts) + (block.end(groups * parts) - first),
          .part = {.index = first % parts, .count = parts}};
}

/// Names the file in what the module says of it.
template <class Call>
auto naming(const DataFile& file, const Call& call) {
  try {
    return call();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find(file.path()) != std::string_view::npos) throw;
    file.refuse(printable(error.what()));
  }
}

class ColumnarReader final : public RecordReader {
 public:
  /// `columns` has each key's, if the file has it.
  ColumnarReader(const DataFile& file, const ColumnFile& content, GroupRange groups,
                 std::span<const Key> keys, std::span<const std::optional<std::size_t>> columns,
                 const TableSpec& spec, const TextClues& clues)
      : file_(file), content_(content), unread_(groups), keys_(keys.size()) {
    std::map<std::size_t, std::size_t> views;
    for (std::size_t key = 0; key < keys.size(); ++key) {
      const std::optional<std::size_t> column = columns[key];
      if (!column) continue;
      const auto [view, is_new] = views.emplace(*column, columns_.size());
      if (is_new) columns_.push_back(*column);
      const bool parses = keys[key].use == Key::Use::number && content.columns()[*column].has_texts;
      sources_.push_back(
          {key, view->second,
           ColumnDecoder(keys[key], spec, parses ? clues.of(keys[key].name) : NumberClues())});
    }
    views_.resize(columns_.size());
  }

  Found next(Record& record) override {
    if (next_row_ == rows_ && !naming(file_, [&] { return read_batch(); })) return Found::end;
    if (!std::exchange(has_decoded_, true) || record.fields.size() != keys_) record.reset(keys_);
    const std::size_t row = next_row_++;
    Field* const fields = record.fields.data();
    for (Source& source : sources_) {
      try {
        source.decoder.read(row, fields[source.key]);
      } catch (const InputError& error) {
        const std::string& name = content_.columns()[columns_[source.view]].name;
        damage_ = fmt::format("column {} {}", in_quotes(name), error.what());
        return Found::damage;
      }
    }
    return Found::record;
  }

  std::string place() const override {
    const std::uint64_t row = rows_before_ + next_row_;
    const std::optional<std::uint64_t> before = content_.rows_before(group_);
    if (!before && content_.row_groups() > 1)
      return fmt::format("batch {}, row {}", group_ + 1, row);
    return fmt::format("row {}", before.value_or(0) + row);
  }
  std::string damage() const override { return damage_; }

 private:
  /// Where a key's values come from.
  struct Source {
    std::size_t key;
    std::size_t view;
    ColumnDecoder decoder;
  };

  bool read_batch() {
    rows_before_ += rows_;
    next_row_ = rows_ = 0;
    while (!batches_ || (rows_ = batches_->next(views_)) == 0) {
      batches_.reset();
      if (unread_.begin == unread_.end) return false;
      group_ = unread_.begin++;
      batches_ = content_.read(group_, unread_.part, columns_);
      rows_before_ = batches_->first_row();
      for (Source& source : sources_) source.decoder.forget_dictionary();
    }
    for (Source& source : sources_) source.decoder.attach(views_[source.view], rows_);
    return true;
  }

  const DataFile& file_;
  const ColumnFile& content_;
  GroupRange unread_;
  std::size_t keys_;
  /// Those that are read, and the batch of each.
  std::vector<std::size_t> columns_;
  std::vector<ColumnView> views_;
  std::vector<Source> sources_;

  std::uint64_t group_ = 0;
  std::unique_ptr<BatchReader> batches_;
  /// The group's rows before the batch, and those in it.
  std::uint64_t rows_before_ = 0;
  std::size_t rows_ = 0;
  std::size_t next_row_ = 0;
  bool has_decoded_ = false;
  std::string damage_;
};

class ColumnarFile final : public RecordFile {
 public:
  ColumnarFile(const DataFile& file, ColumnFormat format, const DataSpec& data,
               std::int64_t most_bytes)
      : file_(file),
        format_(format),
        spec_(data.table),
        content_(naming(
            file,
            [&] {
              return open_column_file(
                  {.format = format,
                   .size = file.size(),
                   .read = [&file](std::uint64_t offset, auto bytes) { file.read(offset, bytes); },
                   .is_remote = is_url(file.path()),
                   .most_bytes = most_bytes});
            })),
        names_(file, names_of(*content_)) {}

  std::string description() const override {
    std::string text = format_ == ColumnFormat::parquet ? "Parquet" : "Arrow IPC";
    if (format_ == ColumnFormat::arrow_stream) text += " stream";
    for (const ColumnInfo& column : content_->columns()) {
      if (column.unfit_type.empty()) continue;
      return printable(fmt::format("{} (no feature takes {})", text, unfit(column)));
    }
    return text;
  }
  std::vector<std::string> keys() const override {
    std::vector<std::string> names;
    for (const ColumnInfo& column : content_->columns()) {
      if (column.unfit_type.empty()) names.push_back(column.name);
    }
    return names;
  }
  bool has(const Key& key) const override { return column_of(key).has_value(); }
  std::string origin_of(const Key& key) const override {
    const std::optional<std::size_t> column = column_of(key);
    return column ? content_->columns()[*column].name : key.name;
  }
  bool has_text_cells() const override { return true; }
  void add_clues(const Key& key, NumberClues& clues) const override {
    const std::optional<std::size_t> column = column_of(key);
    if (column && content_->columns()[*column].has_texts) clues = clues.with(clues_.of(key.name));
  }
  bool has_schema() const override { return true; }
  bool holds_lists() const override {
    return std::ranges::any_of(content_->columns(), &ColumnInfo::has_lists);
  }
  std::optional<std::uint64_t> count() const override {
    return content_->rows_before(content_->row_groups());
  }
  std::optional<std::uint64_t> records_before(Block block) const override {
    const GroupRange groups = groups_of(block, content_->row_groups());
    const std::optional<std::uint64_t> before = content_->rows_before(groups.begin);
    if (!before || groups.begin == content_->row_groups()) return before;
    return *before +
           groups.part.begin(content_->rows_before(groups.begin + 1).value_or(0) - *before);
  }
  bool answers_to_any_name() const override { return false; }
  std::uint64_t row_groups() const override { return content_->row_groups(); }
  std::string why_unsplittable() const override {
    return format_ == ColumnFormat::arrow_stream ? "it is an Arrow stream, which has no index" : "";
  }

  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    std::vector<std::optional<std::size_t>> columns;
    columns.reserve(keys.size());
    for (const Key& key : keys) columns.push_back(column_of(key));
    return std::make_unique<ColumnarReader>(
        file_, *content_, groups_of(block, content_->row_groups()), keys, columns, spec_, clues_);
  }

 private:
  static std::vector<std::string> names_of(const ColumnFile& content) {
    std::vector<std::string> names;
    for (const ColumnInfo& column : content.columns()) names.push_back(column.name);
    return names;
  }

  static std::string unfit(const ColumnInfo& column) {
    return fmt::format("its column {}, of type {}", in_quotes(column.name), column.unfit_type);
  }

  std::optional<std::size_t> column_of(const Key& key) const {
    std::optional<std::size_t> column = names_.find(key.name);
    // Hugging Face stores an image as a struct of its bytes and its path.
    if (!column && key.use == Key::Use::image) column = names_.find(key.name + ".bytes");
    if (column && !content_->columns()[*column].unfit_type.empty()) {
      file_.refuse(
          printable("cannot be used: no feature takes " + unfit(content_->columns()[*column])));
    }
    return column;
  }

  const DataFile& file_;
  ColumnFormat format_;
  const TableSpec& spec_;
  std::unique_ptr<ColumnFile> content_;
  ColumnNames names_;
  TextClues clues_{*this, /*has_rows=*/false};
};

std::optional<ColumnFormat> column_format_of(const FileHead& head) {
  using namespace std::string_view_literals;
  // A table's first column may be called PAR1. Parquet's own headers have these bytes.
  const bool is_binary = head.bytes.find_first_of("\0\x15"sv) != std::string::npos;
  if (head.bytes.starts_with("PAR1") && is_binary) return ColumnFormat::parquet;
  if (head.bytes.starts_with("ARROW1\0\0"sv)) return ColumnFormat::arrow_file;
  if (head.bytes.starts_with("\xFF\xFF\xFF\xFF")) return ColumnFormat::arrow_stream;
  return std::nullopt;
}

std::unique_ptr<RecordFile> open_columnar_file(const DataFile& file, const FileHead& head,
                                               const DataSpec& data) {
  return open_columnar(file, head, data, kMaxColumnBytes);
}

}  // namespace

bool is_columnar(const FileHead& head) { return column_format_of(head).has_value(); }

std::unique_ptr<RecordFile> open_columnar(const DataFile& file, const FileHead& head,
                                          const DataSpec& data, std::int64_t most_bytes) {
  if (head.compression != Compression::none) {
    file.refuse("is Parquet or Arrow in a compressed file, which hides its index: unpack it");
  }
  return std::make_unique<ColumnarFile>(
      file, column_format_of(head).value_or(ColumnFormat::parquet), data, most_bytes);
}

Format BuiltInFormats::columnar() {
  return {.name = "Parquet, Arrow", .recognises = is_columnar, .open = open_columnar_file};
}

}  // namespace holdfast
