#pragma once

#include <memory>

#include "data/columns/column_file.h"

// The module that links Apache Arrow. It starts none of Arrow's threads and takes its memory from
// malloc, so a process that has used it can still fork.

namespace holdfast {

std::unique_ptr<ColumnFile> open_parquet_file(ColumnSource source);
/// For both `arrow_file` and `arrow_stream`.
std::unique_ptr<ColumnFile> open_ipc_file(ColumnSource source);

}  // namespace holdfast
