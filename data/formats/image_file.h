#pragma once

#include <memory>

#include "data/formats/format.h"

namespace holdfast {

/// A JPEG or PNG file, as one record.
bool is_image_file(const FileHead& head);
std::unique_ptr<RecordFile> open_image_file(const DataFile& file, const FileHead& head,
                                            const DataSpec& data);

}  // namespace holdfast
