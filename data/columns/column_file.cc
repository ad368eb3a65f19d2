#include "data/columns/column_file.h"

#include "core/base/module.h"

namespace holdfast {

std::unique_ptr<ColumnFile> open_column_file(const ColumnSource& source) {
  const auto& open =
      module_function<ColumnFile*(const ColumnSource&)>("arrow", "holdfast_open_columns");
  return std::unique_ptr<ColumnFile>(open(source));
}

std::unique_ptr<ParquetWriter> make_parquet_writer(const ParquetSink& sink) {
  const auto& make =
      module_function<ParquetWriter*(const ParquetSink&)>("arrow", "holdfast_make_parquet_writer");
  return std::unique_ptr<ParquetWriter>(make(sink));
}

}  // namespace holdfast
