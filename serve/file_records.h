#pragma once

#include <string_view>

#include "serve/inputs.h"

// Bodies that are what a data file would be. These throw InputError, naming the line and the
// column, and HttpError if the model cannot read that kind of body at all.

namespace holdfast {

/// Reads CSV or TSV, and returns whether it has a header. Without one, the order of its columns
/// must be beyond doubt: that of `data.columns`, or that within the model's only feature.
bool read_table(const Inputs& inputs, std::string_view body, const TakeRecords& take);

void read_libsvm(const Inputs& inputs, std::string_view body, const TakeRecords& take);

/// Reads Parquet or Arrow IPC, of which it unpacks about `most_bytes` at a time.
void read_columns(const Inputs& inputs, std::string_view body, std::int64_t most_bytes,
                  const TakeRecords& take);

/// A key that a record lacks is a missing value, as in a file.
void read_tfrecord(const Inputs& inputs, std::string_view body, const TakeRecords& take);

/// One image file, for a model that reads nothing else.
void read_image(const Inputs& inputs, std::string_view body, const TakeRecords& take);

}  // namespace holdfast
