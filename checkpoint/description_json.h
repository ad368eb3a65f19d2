#pragma once

#include <nlohmann/json.hpp>

#include "core/provider/description.h"

namespace holdfast {

// A ModelDescription as manifests and control/job.json store it. For source files only: this header
// is slow to compile.

nlohmann::json description_fields(const ModelDescription& model);

/// Throws nlohmann::json::exception.
ModelDescription description_in(const nlohmann::json& json);

}  // namespace holdfast
