#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <span>

#include "data/arrow/column_builder.h"

namespace holdfast {

/// Whether its values are lists, of any of Arrow's kinds but maps.
bool is_list_type(const arrow::DataType& type);

/// Adds a row of `array`, which has been validated. `path` has the number of the field to take of
/// each struct on the way to the values, and `depth` is the number of lists on that way.
void add_row(const arrow::Array& array, std::int64_t row, std::span<const int> path, int depth,
             ColumnBuilder& builder);

}  // namespace holdfast
