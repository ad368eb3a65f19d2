#pragma once

#include "core/job/job.h"
#include "core/job/table.h"

// The keys of `[data]`.

namespace holdfast {

void describe_data(Table& table, DataSpec& data);

}  // namespace holdfast
