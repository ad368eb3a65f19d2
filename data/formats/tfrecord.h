#pragma once

#include <memory>

#include "data/formats/format.h"

namespace holdfast {

/// TFRecord files of Examples or SequenceExamples: plain, gzip or zlib.
bool is_tfrecord(const FileHead& head);
std::unique_ptr<RecordFile> open_tfrecord(const DataFile& file, const FileHead& head,
                                          const DataSpec& data);

}  // namespace holdfast
