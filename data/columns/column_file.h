#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/columns/column_view.h"
#include "data/formats/format.h"

// Parquet and Arrow IPC, as the module in data/arrow/ reads and writes them. Apache Arrow's
// libraries are 50 MB, so only a process that meets such a file loads them.

namespace holdfast {

/// A column of single values or of lists. A struct has one for each of its fields.
struct ColumnInfo {
  /// A struct's fields are "STRUCT.FIELD".
  std::string name;
  /// Arrow's name for its type if no feature takes that, and otherwise empty.
  std::string unfit_type;
  bool has_lists = false;
  bool has_texts = false;
};

/// Decodes some columns, a few rows at a time. For one thread at a time.
class BatchReader {
 public:
  virtual ~BatchReader() = default;

  /// Sets a view for each column, which lasts until the next call. Returns the number of rows, or 0
  /// at the end. Throws InputError, whose message follows the file's name, or what `read` of the
  /// ColumnSource does.
  virtual std::size_t next(std::span<ColumnView> views) = 0;
  /// The number of its first row within the row group.
  virtual std::uint64_t first_row() const = 0;
};

/// Any thread may use it, and its readers must not outlive it.
class ColumnFile {
 public:
  virtual ~ColumnFile() = default;

  virtual const std::vector<ColumnInfo>& columns() const = 0;
  /// Arrow IPC calls them record batches. All of a stream counts as one.
  virtual std::uint64_t row_groups() const = 0;
  /// The rows before a row group, or for `row_groups` all of them. Only Parquet says.
  virtual std::optional<std::uint64_t> rows_before(std::uint64_t /*group*/) const {
    return std::nullopt;
  }
  /// Reads `part` of a row group's rows, and of the file only the `columns`, which are distinct and
  /// not unfit. Throws as a BatchReader does.
  virtual std::unique_ptr<BatchReader> read(std::uint64_t group, Block part,
                                            std::span<const std::size_t> columns) const = 0;
};

enum class ColumnFormat : std::uint8_t { parquet, arrow_file, arrow_stream };

struct ColumnSource {
  ColumnFormat format = ColumnFormat::parquet;
  std::uint64_t size = 0;
  /// Fills all of the bytes or throws. Any thread may call it.
  std::function<void(std::uint64_t offset, std::span<std::byte>)> read;
  /// Whether each read has a long wait, so that few and large ones are best.
  bool is_remote = false;
  /// What one reader may hold of the file's pages or arrays, and again of decoded values.
  std::int64_t most_bytes = 0;
};

/// Throws as a BatchReader does, and Error if the module cannot be loaded.
std::unique_ptr<ColumnFile> open_column_file(const ColumnSource& source);

/// Writes a Parquet file from front to back. Equal calls give equal bytes. For one thread at a
/// time.
class ParquetWriter {
 public:
  virtual ~ParquetWriter() = default;

  /// Adds a row group of the rows from `begin` to `end`. Every call, and there must be one, has
  /// views of the same types. Times lose their zones, and lists must not be ragged.
  virtual void write(std::span<const ColumnView> views, std::size_t begin, std::size_t end) = 0;
  /// Writes the footer, near whose end lies the `note`, if there is one.
  virtual void finish(const std::string& note) = 0;
};

struct ParquetSink {
  std::vector<std::string> names;
  /// What it throws, the writer's calls throw.
  std::function<void(std::span<const std::byte>)> write;
  bool compresses = true;
};

/// Throws Error if the module cannot be loaded.
std::unique_ptr<ParquetWriter> make_parquet_writer(const ParquetSink& sink);

}  // namespace holdfast
