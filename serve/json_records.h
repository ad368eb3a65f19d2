#pragma once

#include <string_view>

#include "serve/inputs.h"

// An instance is an object that gives each of the model's columns a value, under the column's own
// name or through that of a feature which reads it. If the model has one feature, its value alone
// will do. With `data.window` the instances are the rows of one table, or each is a table by
// itself, with lists for its columns. An empty instance, such as {} or null, is an empty row.
//
// These functions, and the readers that they make, throw InputError, naming the instance and the
// field.

namespace holdfast {

/// {"instances": [INSTANCE, ...]}, or just that list.
void read_json_object(const Inputs& inputs, std::string_view body, const TakeRecords& take);

/// An instance on each line.
void read_json_lines(const Inputs& inputs, std::string_view body, const TakeRecords& take);

}  // namespace holdfast
