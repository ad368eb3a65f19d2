#pragma once

#include <memory>
#include <vector>

#include "data/formats/format.h"
#include "data/paths.h"

namespace holdfast {

/// `records` with a column for each partition, which is read as a table's cell would be. A column
/// of the file's own comes first, and then that of the innermost folder. `file` and `data` must
/// outlive the result.
std::unique_ptr<RecordFile> with_partitions(std::unique_ptr<RecordFile> records,
                                            std::vector<Partition> partitions, const DataFile& file,
                                            const DataSpec& data);

}  // namespace holdfast
