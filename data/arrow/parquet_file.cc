#include <arrow/io/caching.h>
#include <fmt/core.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <utility>

#include "data/arrow/column_builder.h"
#include "data/arrow/module.h"
#include "data/arrow/parquet_column.h"
#include "data/arrow/source_file.h"

namespace holdfast {
namespace {

using parquet::arrow::SchemaField;

/// A batch's values should still be in the processor's cache when its rows are read.
constexpr std::int64_t kBatchBytes = 512 << 10;
constexpr std::int64_t kMostBatchRows = 1024;
/// Up to this size, the wanted columns of a row group are fetched at once, and neighbours in one
/// read.
constexpr std::int64_t kMostFetchedBytes = 8 << 20;

parquet::ReaderProperties reader_properties(SourceFile& file, const ColumnSource& source,
                                            std::size_t columns = 1) {
  constexpr std::int64_t kAllBuffersBytes = 64 << 20;
  parquet::ReaderProperties properties(file.pool());
  properties.set_page_checksum_verification(true);
  properties.enable_buffered_stream();
  properties.set_buffer_size(
      std::min<std::int64_t>(source.is_remote ? 1 << 20 : 64 << 10,
                             (kAllBuffersBytes / (static_cast<std::int64_t>(columns) + 1)) + 1));
  return properties;
}

struct Leaf {
  const SchemaField* field;
  /// For messages: `a column "price"`.
  std::string subject;
};

class RowGroupReader final : public BatchReader {
 public:
  RowGroupReader(const ColumnSource& source, const std::shared_ptr<parquet::FileMetaData>& footer,
                 int group, Block part, std::vector<Leaf> leaves)
      : file_(std::make_shared<SourceFile>(source)), leaves_(std::move(leaves)) {
    file_->decoding("a row group", [&] {
      reader_ = parquet::ParquetFileReader::Open(
          file_, reader_properties(*file_, source, leaves_.size()), footer);
      plan(*footer->RowGroup(group), group, part);
      group_ = reader_->RowGroup(group);
    });
    for (const Leaf& leaf : leaves_) {
      if (rows_left_ == 0) break;
      columns_.push_back(file_->decoding(leaf.subject, [&] {
        return open_parquet_column(
            *group_, *leaf.field,
            {.first_row = static_cast<std::int64_t>(first_row_),
             .places = std::max<std::size_t>(batch_rows_, kMostBatchRows / leaves_.size()),
             .pool = file_->pool(),
             .most_bytes = source.most_bytes / leaves_.size()});
      }));
    }
  }

  std::size_t next(std::span<ColumnView> views) override {
    const std::size_t rows = std::min(rows_left_, batch_rows_);
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      views[i] = file_->decoding(leaves_[i].subject, [&] { return columns_[i]->read(rows); });
    }
    rows_left_ -= rows;
    return rows;
  }
  std::uint64_t first_row() const override { return first_row_; }

 private:
  void plan(const parquet::RowGroupMetaData& metadata, int group, Block part) {
    const auto rows = static_cast<std::uint64_t>(metadata.num_rows());
    first_row_ = part.begin(rows);
    rows_left_ = part.end(rows) - first_row_;

    std::vector<int> indices;
    double stored = 0;
    double decoded = 1;
    for (const Leaf& leaf : leaves_) {
      const auto chunk = metadata.ColumnChunk(indices.emplace_back(leaf.field->column_index));
      stored += static_cast<double>(chunk->total_compressed_size());
      // A dictionary or a run makes a value take less than it will in memory.
      decoded += std::abs(static_cast<double>(chunk->total_uncompressed_size())) +
                 (std::abs(static_cast<double>(chunk->num_values())) * sizeof(std::int64_t));
    }
    batch_rows_ = static_cast<std::uint64_t>(
        std::clamp<double>(kBatchBytes * static_cast<double>(rows) / decoded, 1, kMostBatchRows));
    if (stored <= kMostFetchedBytes) {
      reader_->PreBuffer({group}, indices, arrow::io::IOContext(file_->pool()),
                         arrow::io::CacheOptions::LazyDefaults());
    }
  }

  std::shared_ptr<SourceFile> file_;
  std::vector<Leaf> leaves_;
  std::unique_ptr<parquet::ParquetFileReader> reader_;
  std::shared_ptr<parquet::RowGroupReader> group_;
  std::vector<std::unique_ptr<ParquetColumn>> columns_;
  std::uint64_t first_row_ = 0;
  std::uint64_t rows_left_ = 0;
  std::uint64_t batch_rows_ = 1;
};

class ParquetFile final : public ColumnFile {
 public:
  explicit ParquetFile(ColumnSource source)
      : source_(std::move(source)), file_(std::make_shared<SourceFile>(source_)) {
    file_->decoding("a Parquet footer", [&] { read_footer(); });
    for (const SchemaField& field : manifest_.schema_fields) {
      add_columns(field, field.field->name(), false);
    }
  }

  const std::vector<ColumnInfo>& columns() const override { return columns_; }
  std::uint64_t row_groups() const override { return rows_before_.size() - 1; }
  std::optional<std::uint64_t> rows_before(std::uint64_t group) const override {
    return rows_before_[group];
  }

  std::unique_ptr<BatchReader> read(std::uint64_t group, Block part,
                                    std::span<const std::size_t> columns) const override {
    std::vector<Leaf> leaves;
    for (const std::size_t column : columns) {
      leaves.push_back({fields_[column], fmt::format("a column \"{}\"", columns_[column].name)});
    }
    return std::make_unique<RowGroupReader>(source_, footer_, static_cast<int>(group), part,
                                            std::move(leaves));
  }

 private:
  void read_footer() {
    footer_ =
        parquet::ParquetFileReader::Open(file_, reader_properties(*file_, source_))->metadata();
    parquet::ArrowReaderProperties properties;
    // Spark's times reach the year 9999, which nanoseconds do not.
    properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    properties.set_arrow_extensions_enabled(true);
    check(parquet::arrow::SchemaManifest::Make(footer_->schema(), footer_->key_value_metadata(),
                                               properties, &manifest_));
    for (int group = 0; group < footer_->num_row_groups(); ++group) {
      const std::int64_t rows = footer_->RowGroup(group)->num_rows();
      if (rows < 0 || rows > INT32_MAX) throw Error(fmt::format("a row group has {} rows", rows));
      rows_before_.push_back(rows_before_.back() + static_cast<std::uint64_t>(rows));
    }
  }

  void add_columns(const SchemaField& field, const std::string& name, bool has_lists) {
    const arrow::DataType& type = *field.field->type();
    const arrow::Type::type id = value_type_of(type).id();
    if (field.is_leaf() || id == arrow::Type::MAP) {
      columns_.push_back(describe_column(name, *field.field, has_lists));
      fields_.push_back(&field);
      return;
    }
    const bool is_struct = id == arrow::Type::STRUCT;
    for (const SchemaField& child : field.children) {
      add_columns(child, is_struct ? name + "." + child.field->name() : name,
                  has_lists || !is_struct);
    }
  }

  ColumnSource source_;
  std::shared_ptr<SourceFile> file_;
  std::shared_ptr<parquet::FileMetaData> footer_;
  parquet::arrow::SchemaManifest manifest_;
  std::vector<std::uint64_t> rows_before_{0};
  std::vector<ColumnInfo> columns_;
  /// For each of the columns.
  std::vector<const SchemaField*> fields_;
};

}  // namespace

std::unique_ptr<ColumnFile> open_parquet_file(ColumnSource source) {
  return std::make_unique<ParquetFile>(std::move(source));
}

}  // namespace holdfast
