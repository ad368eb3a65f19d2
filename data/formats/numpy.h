#pragma once

#include <memory>

#include "data/formats/format.h"

namespace holdfast {

/// A .npy array, which answers to any key, or a .npz file of named arrays.
bool is_numpy(const FileHead& head);
std::unique_ptr<RecordFile> open_numpy(const DataFile& file, const FileHead& head,
                                       const DataSpec& data);

}  // namespace holdfast
