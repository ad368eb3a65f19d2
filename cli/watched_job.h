#pragma once

#include <filesystem>

#include "report/status.h"

namespace holdfast {

/// The job in `model_dir`, as it is now. Throws InputError if there is none.
Status status_of(const std::filesystem::path& model_dir);

}  // namespace holdfast
