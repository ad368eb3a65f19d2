#pragma once

#include <memory>

#include "data/formats/format.h"

namespace holdfast {

/// IDX files, as records with the one key "values".
bool is_idx(const FileHead& head);
std::unique_ptr<RecordFile> open_idx(const DataFile& file, const FileHead& head,
                                     const DataSpec& data);

}  // namespace holdfast
