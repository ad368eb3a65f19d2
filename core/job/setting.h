#pragma once

#include <string_view>

#include "core/job/value.h"

namespace holdfast {

/// Applies one "KEY=VALUE" of --set to a job file's document, making the tables that are missing.
/// Values are TOML's, except that no string needs quotes. Throws InputError if it is malformed;
/// whether the key exists and the value fits it is for the schema to say.
void apply_setting(Value& root, std::string_view setting);

}  // namespace holdfast
