#pragma once

#include <string_view>

#include "job/job.h"

// The keys and words of `[model]`.

namespace holdfast {

class Table;

void describe_model_keys(Table& table, ModelSpec& model);

/// As in the job file: "dense", "accuracy".
std::string_view type_name(const LayerSpec& layer);
std::string_view name_of(Metric metric);

}  // namespace holdfast
