#pragma once

#include <optional>
#include <string>

#include "cli/inspect/target.h"
#include "core/job/job.h"
#include "core/storage/files.h"
#include "report/console.h"

// The parts of `holdfast inspect`. They throw InputError for what they cannot understand.

namespace holdfast {

/// Returns false, having said nothing, unless `path` is something that a job writes: a model
/// directory, a checkpoint, a manifest, an export or a safetensors file.
bool inspect_model(const Files& files, const std::string& path, Console& console);

/// The files of `data.train`. Returns false if it met a damaged record.
bool inspect_data(const Files& files, const DataSpec& data, Console& console);

/// The text of a job file that learns the column `target` of `data.train` from the others.
/// `console` is told of the columns that it cannot use.
std::string propose_job(const Files& files, const DataSpec& data, const std::string& target,
                        std::optional<TaskKind> task, Console& console);

}  // namespace holdfast
