#include "data/arrow/module.h"

#include <utility>

namespace holdfast {

extern "C" ColumnFile* holdfast_open_columns(ColumnSource&& source) {
  const auto open = source.format == ColumnFormat::parquet ? open_parquet_file : open_ipc_file;
  return open(std::move(source)).release();
}

}  // namespace holdfast
