#include "data/arrow/module.h"

namespace holdfast {

extern "C" ColumnFile* holdfast_open_columns(const ColumnSource& source) {
  const auto open = source.format == ColumnFormat::parquet ? open_parquet_file : open_ipc_file;
  return open(source).release();
}

}  // namespace holdfast
