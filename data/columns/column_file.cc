#include "data/columns/column_file.h"

#include <utility>

#include "core/base/module.h"

namespace holdfast {

std::unique_ptr<ColumnFile> open_column_file(ColumnSource source) {
  const auto& open = module_function<ColumnFile*(ColumnSource&&)>("arrow", "holdfast_open_columns");
  return std::unique_ptr<ColumnFile>(open(std::move(source)));
}

std::unique_ptr<ParquetWriter> make_parquet_writer(ParquetSink sink) {
  const auto& make =
      module_function<ParquetWriter*(ParquetSink&&)>("arrow", "holdfast_make_parquet_writer");
  return std::unique_ptr<ParquetWriter>(make(std::move(sink)));
}

}  // namespace holdfast
