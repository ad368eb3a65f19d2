#pragma once

#include <memory>

#include "data/formats/format.h"

// The readers that the user's program has registered, as one format.

namespace holdfast {

bool is_custom(const FileHead& head);
std::unique_ptr<RecordFile> open_custom(const DataFile& file, const FileHead& head,
                                        const DataSpec& data);

}  // namespace holdfast
