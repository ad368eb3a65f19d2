#pragma once

#include <nlohmann/json.hpp>

#include "core/provider/description.h"

namespace holdfast {

// A ModelDescription as manifests and control/job.json store it. For source files only: this header
// is slow to compile.

nlohmann::json description_fields(const ModelDescription& model);

/// Throws nlohmann::json::exception.
ModelDescription description_in(const nlohmann::json& json);

/// The "provided_optimizer" of a description's fields, if they have one.
std::optional<ProvidedOptimizer> provided_optimizer_in(const nlohmann::json& owner);

}  // namespace holdfast
