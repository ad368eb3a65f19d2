#pragma once

#include "core/storage/store.h"

namespace holdfast {

/// Throws InputError if a job would overwrite or remove a file of someone else's. `has_job` says
/// that one has begun in this directory, and so has written most of them itself.
void require_no_foreign_files(const Store& store, bool has_job);

}  // namespace holdfast
