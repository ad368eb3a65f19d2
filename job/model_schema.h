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

bool is_layer_type(std::string_view name);

/// The first, and then the others.
std::vector<LossSpec> all_losses(const ModelSpec& model);

}  // namespace holdfast
