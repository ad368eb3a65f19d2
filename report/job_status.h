#pragma once

#include "core/storage/model_directory.h"
#include "report/status.h"

namespace holdfast {

/// The job in `directory`, as it is now. Throws InputError if there is none.
Status status_of(const ModelDirectory& directory);

}  // namespace holdfast
