#pragma once

#include "core/job/job.h"
#include "core/job/table.h"

// `data.window`, and what follows from it and from `data.date_order` for the features.

namespace holdfast {

void describe_window(Table& table, WindowSpec& window);

/// Gives each feature of a job with a window its `rows` and its shape, and refuses what would show
/// the model its own target. The model's references are resolved by now. Throws InputError.
void resolve_window(const Value& root, Job& job);

}  // namespace holdfast
