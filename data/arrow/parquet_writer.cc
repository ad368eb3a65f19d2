#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/io/interfaces.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/writer.h>

#include <algorithm>
#include <utility>

#include "data/arrow/source_file.h"

namespace holdfast {
namespace {

using ArrayPointer = std::shared_ptr<arrow::Array>;

/// Holds bytes until they are taken, so that the sink's errors do not pass through Arrow.
class PendingBytes final : public arrow::io::OutputStream {
 public:
  using OutputStream::Write;
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<std::int64_t> Tell() const override { return written_; }
  arrow::Status Write(const void* data, std::int64_t bytes) override {
    bytes_.append(static_cast<const char*>(data), static_cast<std::size_t>(bytes));
    written_ += bytes;
    return arrow::Status::OK();
  }

  std::string take() { return std::exchange(bytes_, {}); }

 private:
  std::string bytes_;
  std::int64_t written_ = 0;
};

std::shared_ptr<arrow::DataType> time_type(std::int64_t ticks_per_second) {
  int unit = 0;
  for (; ticks_per_second > 1; ticks_per_second /= 1000) ++unit;
  return arrow::timestamp(static_cast<arrow::TimeUnit::type>(unit));
}

ArrayPointer values_array(const ColumnView& view, std::size_t begin, std::size_t end) {
  arrow::MemoryPool* const pool = arrow::system_memory_pool();
  const auto build = [&](auto builder, const auto& value_at) {
    for (std::size_t place = begin; place < end; ++place) {
      check(view.lacks(place) ? builder.AppendNull() : builder.Append(value_at(place)));
    }
    return checked(builder.Finish());
  };
  const auto numbers = [&]<class Number>(Number /*tag*/) {
    return [&](std::size_t place) { return view.at<Number>(place); };
  };
  const auto texts = [&](std::size_t place) { return view.text_at(place); };
  switch (view.type) {
    case ColumnView::Type::float32:
      return build(arrow::FloatBuilder(pool), numbers(float()));
    case ColumnView::Type::float64:
      return build(arrow::DoubleBuilder(pool), numbers(double()));
    case ColumnView::Type::int64:
      return build(arrow::Int64Builder(pool), numbers(std::int64_t()));
    case ColumnView::Type::uint64:
      return build(arrow::UInt64Builder(pool), numbers(std::uint64_t()));
    case ColumnView::Type::flag:
      return build(arrow::BooleanBuilder(pool), numbers(std::uint8_t()));
    case ColumnView::Type::time:
      return build(arrow::TimestampBuilder(time_type(view.ticks_per_second), pool),
                   numbers(std::int64_t()));
    case ColumnView::Type::text:
      return build(arrow::StringBuilder(pool), texts);
    default:
      return build(arrow::BinaryBuilder(pool), texts);
  }
}

ArrayPointer in_lists(const ArrayPointer& values, const std::vector<std::int64_t>& edges) {
  arrow::Int64Builder offsets(arrow::system_memory_pool());
  check(offsets.AppendValues(edges));
  return checked(arrow::LargeListArray::FromArrays(*checked(offsets.Finish()), *values,
                                                   arrow::system_memory_pool()));
}

ArrayPointer column_array(const ColumnView& view, std::size_t begin, std::size_t end) {
  if (view.list_offsets == nullptr) return values_array(view, begin, end);
  const std::int64_t first = view.list_offsets[begin];
  const ArrayPointer values = values_array(view, first, view.list_offsets[end]);
  std::vector<std::int64_t> rows{0};
  std::vector<std::int64_t> lists{0};
  for (std::size_t row = begin; row < end; ++row) {
    const std::int64_t edge = view.list_offsets[row + 1] - first;
    while (view.innermost != nullptr && lists.back() < edge) {
      lists.push_back(lists.back() + view.innermost[row]);
    }
    rows.push_back(view.innermost != nullptr ? std::ssize(lists) - 1 : edge);
  }
  return in_lists(view.innermost != nullptr ? in_lists(values, lists) : values, rows);
}

class ArrowParquetWriter final : public ParquetWriter {
 public:
  explicit ArrowParquetWriter(ParquetSink sink) : sink_(std::move(sink)) {}

  void write(std::span<const ColumnView> views, std::size_t begin, std::size_t end) override {
    arrow::ArrayVector arrays;
    arrow::FieldVector fields;
    for (const ColumnView& view : views) {
      arrays.push_back(column_array(view, begin, end));
      fields.push_back(arrow::field(sink_.names[fields.size()], arrays.back()->type()));
    }
    const auto table = arrow::Table::Make(arrow::schema(fields), arrays);
    if (!writer_) open(*table->schema());
    if (begin < end) check(writer_->WriteTable(*table, table->num_rows()));
    pass_on();
  }

  void finish(const std::string& note) override {
    if (!note.empty()) {
      check(writer_->AddKeyValueMetadata(arrow::key_value_metadata({"note"}, {note})));
    }
    check(writer_->Close());
    pass_on();
  }

 private:
  void open(const arrow::Schema& schema) {
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(arrow::system_memory_pool())->enable_page_checksum();
    if (sink_.compresses) {
      properties.compression(arrow::Compression::SNAPPY);
    } else {
      properties.compression(arrow::Compression::UNCOMPRESSED);
      properties.disable_dictionary()->disable_statistics()->disable_write_page_index();
    }
    writer_ = checked(parquet::arrow::FileWriter::Open(schema, arrow::system_memory_pool(),
                                                       pending_, properties.build()));
  }

  void pass_on() {
    const std::string bytes = pending_->take();
    sink_.write(std::as_bytes(std::span(bytes)));
  }

  ParquetSink sink_;
  std::shared_ptr<PendingBytes> pending_ = std::make_shared<PendingBytes>();
  /// Null until the types are known.
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace

extern "C" ParquetWriter* holdfast_make_parquet_writer(const ParquetSink& sink) {
  return std::make_unique<ArrowParquetWriter>(sink).release();
}

}  // namespace holdfast
