#pragma once

#include <cstdint>
#include <memory>

#include "data/formats/format.h"

namespace holdfast {

/// Whether it is Parquet or Arrow IPC.
bool is_columnar(const FileHead& head);

/// Opens a file that `is_columnar`, of which a reader may hold about `most_bytes` at a time. `file`
/// and `data` must outlive the result. Throws InputError, naming the file.
std::unique_ptr<RecordFile> open_columnar(const DataFile& file, const FileHead& head,
                                          const DataSpec& data, std::int64_t most_bytes);

}  // namespace holdfast
