#pragma once

#include <vector>

#include "core/params/layout.h"
#include "report/json.h"

namespace holdfast {

/// The tables of a PyTorch model, from an object with each one's keys under its name. Throws
/// InputError.
std::vector<TableLayout> torch_tables_in(const Json& tables);

}  // namespace holdfast
