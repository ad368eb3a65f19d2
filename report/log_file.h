#pragma once

#include <filesystem>

#include "base/log.h"

namespace holdfast {

/// Appends timed, flushed lines to `file`, which it makes if need be. A log that cannot be written
/// is not worth a job, so its lines are then dropped.
Log open_log(const std::filesystem::path& file);

}  // namespace holdfast
