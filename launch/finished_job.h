#pragma once

#include <optional>

#include "launch/supervisor/host_setup.h"
#include "report/result.h"

namespace holdfast {

/// The directory's result, if `job` has finished there. Nothing if it has not, as for a process
/// that has left before the end, or if the directory is another job's. It blocks, and throws Error.
std::optional<Result> result_of_finished(const Store& store, const PreparedJob& job);

}  // namespace holdfast
