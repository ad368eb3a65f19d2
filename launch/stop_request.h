#pragma once

#include "core/storage/store.h"

namespace holdfast {

/// Asks the job in `store` to save and stop, even if its disk is full. A chief that is only
/// starting removes the request, so repeat it until the job has ended. Throws Error.
void request_stop(Store& store);

}  // namespace holdfast
