#include <arrow/array.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "data/arrow/array_column.h"
#include "data/arrow/module.h"
#include "data/arrow/source_file.h"

namespace holdfast {
namespace {

/// The way to a column's values.
struct ArrayLeaf {
  int field = 0;
  /// Which field to take of each struct.
  std::vector<int> path;
  int depth = 0;
  const arrow::DataType* type = nullptr;
};

/// A record batch, and the file whose pool its memory is of.
struct LoadedBatch {
  std::shared_ptr<SourceFile> file;
  /// Null at a stream's end.
  std::shared_ptr<arrow::RecordBatch> batch;
};

arrow::ipc::IpcReadOptions read_options(SourceFile& file, std::vector<int> fields) {
  arrow::ipc::IpcReadOptions options;
  options.memory_pool = file.pool();
  options.included_fields = std::move(fields);
  options.use_threads = false;
  return options;
}

/// Arrow trusts a file's offsets and indices unless it is asked to check them.
std::shared_ptr<arrow::RecordBatch> validated(std::shared_ptr<arrow::RecordBatch> batch) {
  if (batch) check(batch->ValidateFull());
  return batch;
}

class ArrayReader final : public BatchReader {
 public:
  /// Gives the batches in turn, and then null. They have only the wanted fields.
  using NextBatch = std::function<std::shared_ptr<const LoadedBatch>()>;

  /// The leaves' `field`s count among the wanted ones.
  ArrayReader(NextBatch next_batch, Block part, std::vector<ArrayLeaf> leaves,
              std::size_t most_bytes)
      : next_batch_(std::move(next_batch)),
        part_(part),
        leaves_(std::move(leaves)),
        most_bytes_(most_bytes) {
    if (load()) first_row_ = row_;
  }

  std::size_t next(std::span<ColumnView> views) override {
    constexpr std::uint64_t kRows = 64;
    while (row_ == end_) {
      if (!loaded_ || !load()) return 0;
    }
    const std::uint64_t end = std::min(row_ + kRows, end_);
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      try {
        views[i] = read(i, end);
      } catch (const std::runtime_error& error) {
        throw InputError(fmt::format("has a column \"{}\" that cannot be read: {}",
                                     loaded_->batch->column_name(leaves_[i].field), error.what()));
      }
    }
    return end - std::exchange(row_, end);
  }
  std::uint64_t first_row() const override { return first_row_; }

 private:
  bool load() {
    loaded_ = nullptr;
    loaded_ = next_batch_();
    if (!loaded_) return false;
    const auto rows = static_cast<std::uint64_t>(loaded_->batch->num_rows());
    row_ = part_.begin(rows);
    end_ = part_.end(rows);
    return true;
  }

  ColumnView read(std::size_t column, std::uint64_t end) {
    const ArrayLeaf& leaf = leaves_[column];
    if (column == builders_.size())
      builders_.emplace_back(*leaf.type, leaf.depth, most_bytes_ / leaves_.size());
    ColumnBuilder& builder = builders_[column];
    builder.clear();
    const std::shared_ptr<arrow::Array> array = loaded_->batch->column(leaf.field);
    for (std::uint64_t row = row_; row < end; ++row) {
      add_row(*array, static_cast<std::int64_t>(row), leaf.path, leaf.depth, builder);
    }
    return builder.view();
  }

  NextBatch next_batch_;
  Block part_;
  std::vector<ArrayLeaf> leaves_;
  std::size_t most_bytes_;
  /// A deque, since views point into its elements.
  std::deque<ColumnBuilder> builders_;
  std::shared_ptr<const LoadedBatch> loaded_;
  std::uint64_t first_row_ = 0;
  std::uint64_t row_ = 0;
  std::uint64_t end_ = 0;
};

class IpcFile final : public ColumnFile {
 public:
  explicit IpcFile(ColumnSource source) : source_(std::move(source)) {
    const auto file = std::make_shared<SourceFile>(source_);
    file->decoding("an Arrow schema", [&] {
      if (is_stream()) {
        schema_ = open_stream(file, {})->schema();
        return;
      }
      const auto reader = open_file(file, {});
      schema_ = reader->schema();
      batches_ = static_cast<std::uint64_t>(reader->num_record_batches());
    });
    for (int field = 0; field < schema_->num_fields(); ++field) {
      add_columns(schema_->field(field)->name(), *schema_->field(field),
                  {.field = field, .type = schema_->field(field)->type().get()});
    }
  }

  const std::vector<ColumnInfo>& columns() const override { return columns_; }
  std::uint64_t row_groups() const override { return batches_; }

  std::unique_ptr<BatchReader> read(std::uint64_t group, Block part,
                                    std::span<const std::size_t> columns) const override {
    std::vector<ArrayLeaf> leaves;
    std::vector<int> fields;
    for (const std::size_t column : columns) {
      fields.push_back(leaves.emplace_back(leaves_[column]).field);
    }
    std::ranges::sort(fields);
    fields.erase(std::ranges::unique(fields).begin(), fields.end());
    for (ArrayLeaf& leaf : leaves) {
      leaf.field = static_cast<int>(std::ranges::lower_bound(fields, leaf.field) - fields.begin());
    }
    ArrayReader::NextBatch next = [batch = is_stream() ? nullptr : load(group, fields)]() mutable {
      return std::exchange(batch, nullptr);
    };
    if (is_stream()) next = read_stream(fields);
    return std::make_unique<ArrayReader>(std::move(next), part, std::move(leaves),
                                         source_.most_bytes);
  }

 private:
  bool is_stream() const { return source_.format == ColumnFormat::arrow_stream; }

  static std::shared_ptr<arrow::ipc::RecordBatchFileReader> open_file(
      const std::shared_ptr<SourceFile>& file, const std::vector<int>& fields) {
    return checked(
        arrow::ipc::RecordBatchFileReader::Open(file.get(), read_options(*file, fields)));
  }

  static std::shared_ptr<arrow::RecordBatchReader> open_stream(
      const std::shared_ptr<SourceFile>& file, const std::vector<int>& fields) {
    return checked(
        arrow::ipc::RecordBatchStreamReader::Open(file.get(), read_options(*file, fields)));
  }

  /// The readers of one batch's parts share it.
  std::shared_ptr<const LoadedBatch> load(std::uint64_t group,
                                          const std::vector<int>& fields) const {
    const std::scoped_lock lock(mutex_);
    std::erase_if(loaded_, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<const LoadedBatch>& known = loaded_[{group, fields}];
    if (std::shared_ptr<const LoadedBatch> loaded = known.lock()) return loaded;
    auto loaded = std::make_shared<LoadedBatch>(std::make_shared<SourceFile>(source_));
    loaded->batch = loaded->file->decoding("a record batch", [&] {
      return validated(
          checked(open_file(loaded->file, fields)->ReadRecordBatch(static_cast<int>(group))));
    });
    known = loaded;
    return loaded;
  }

  ArrayReader::NextBatch read_stream(const std::vector<int>& fields) const {
    // The reader, which holds dictionaries, must end before the file's pool.
    struct Stream {
      std::shared_ptr<SourceFile> file;
      std::shared_ptr<arrow::RecordBatchReader> reader;
    };
    return [fields, stream = Stream{std::make_shared<SourceFile>(source_)}]() mutable {
      return stream.file->decoding("a record batch", [&] {
        if (!stream.reader) stream.reader = open_stream(stream.file, fields);
        auto batch = validated(checked(stream.reader->Next()));
        return batch ? std::make_shared<const LoadedBatch>(stream.file, std::move(batch)) : nullptr;
      });
    };
  }

  void add_columns(const std::string& name, const arrow::Field& described, const ArrayLeaf& leaf) {
    const arrow::DataType& type = value_type_of(*leaf.type);
    const bool is_struct = type.id() == arrow::Type::STRUCT;
    if (!is_struct && !is_list_type(type)) {
      columns_.push_back(describe_column(name, described, leaf.depth > 0));
      leaves_.push_back(leaf);
      return;
    }
    for (int field = 0; field < type.num_fields(); ++field) {
      ArrayLeaf inner = leaf;
      inner.type = type.field(field)->type().get();
      if (is_struct) inner.path.push_back(field);
      if (!is_struct) ++inner.depth;
      add_columns(is_struct ? name + "." + type.field(field)->name() : name, *type.field(field),
                  inner);
    }
  }

  ColumnSource source_;
  std::shared_ptr<arrow::Schema> schema_;
  std::uint64_t batches_ = 1;
  std::vector<ColumnInfo> columns_;
  /// For each of the columns.
  std::vector<ArrayLeaf> leaves_;

  mutable std::mutex mutex_;
  /// By batch and fields.
  mutable std::map<std::pair<std::uint64_t, std::vector<int>>, std::weak_ptr<const LoadedBatch>>
      loaded_;
};

}  // namespace

std::unique_ptr<ColumnFile> open_ipc_file(ColumnSource source) {
  return std::make_unique<IpcFile>(std::move(source));
}

}  // namespace holdfast
