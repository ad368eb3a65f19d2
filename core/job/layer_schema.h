#pragma once

#include <string_view>

#include "core/job/layer_specs.h"
#include "core/job/table.h"

// The keys of one entry of `model.layers`.

namespace holdfast {

void describe_layer(Table& table, LayerSpec& layer);

/// `class` and `options`, which a custom layer and a custom loss share.
void describe_custom(Table& table, CustomSpec& custom);

bool is_layer_type(std::string_view name);

}  // namespace holdfast
