#pragma once

#include <memory>

#include "data/formats/format.h"

namespace holdfast {

/// CSV and TSV. It recognises any text, so it is asked last.
bool is_table(const FileHead& head);
std::unique_ptr<RecordFile> open_table(const DataFile& file, const FileHead& head,
                                       const DataSpec& data);

}  // namespace holdfast
