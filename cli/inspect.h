#pragma once

#include <string>

#include "job/job.h"
#include "report/console.h"
#include "storage/files.h"

// The two halves of `holdfast inspect`. They throw InputError for what they cannot understand.

namespace holdfast {

/// Returns false, having said nothing, unless `path` is something that a job writes: a model
/// directory, a checkpoint, a manifest, an export or a safetensors file.
bool inspect_model(const Files& files, const std::string& path, Console& console);

/// The files of `data.train`. Returns false if it met a damaged record.
bool inspect_data(const Files& files, const DataSpec& data, Console& console);

}  // namespace holdfast
