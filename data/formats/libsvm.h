#pragma once

#include <memory>

#include "data/formats/format.h"

namespace holdfast {

/// Lines of "label index:value ...". The keys are `label`, `features` and perhaps `qid`. Indices
/// are kept as they are written: no part of a file could tell whether they count from 0 or from 1.
bool is_libsvm(const FileHead& head);
std::unique_ptr<RecordFile> open_libsvm(const DataFile& file, const FileHead& head,
                                        const DataSpec& data);

}  // namespace holdfast
