#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "core/job/value.h"

namespace holdfast {

/// Reads a job file, in UTF-8 or UTF-16. Throws InputError with the file and line.
Value read_toml_file(const std::filesystem::path& file);

/// Nothing unless `text` is one TOML number, flag or string, such as `1e-3`, `true` or `"a b"`.
std::optional<Value> parse_toml_value(std::string_view text);

}  // namespace holdfast
