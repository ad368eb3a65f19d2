#pragma once

#include <string_view>

#include "core/base/log.h"
#include "core/storage/model_directory.h"

namespace holdfast {

/// Appends timed lines, in the log format, to logs/`name`.log, for as long as `directory` lives. A
/// log that cannot be written is not worth a job, so its lines are then dropped.
Log open_log(ModelDirectory& directory, std::string_view name);

}  // namespace holdfast
