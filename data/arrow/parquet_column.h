#pragma once

#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>

#include <cstdint>
#include <memory>

#include "data/columns/column_view.h"

namespace holdfast {

/// Decodes one column of one row group, page by page. It uses Parquet's column readers, since those
/// for Arrow's arrays cannot skip rows and are several times slower in small batches.
///
/// Calls throw what Parquet does, and Error. For one thread at a time.
class ParquetColumn {
 public:
  virtual ~ParquetColumn() = default;

  /// The view lasts until the next call.
  virtual ColumnView read(std::size_t rows) = 0;
};

struct ColumnReading {
  std::int64_t first_row = 0;
  /// How many values, or nulls, to decode at a time.
  std::size_t places = 0;
  /// For the pages.
  arrow::MemoryPool* pool = nullptr;
  /// For the values of one `read`.
  std::size_t most_bytes = 0;
};

/// `group` and the pool must outlive the result.
std::unique_ptr<ParquetColumn> open_parquet_column(parquet::RowGroupReader& group,
                                                   const parquet::arrow::SchemaField& leaf,
                                                   const ColumnReading& reading);

}  // namespace holdfast
