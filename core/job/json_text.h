#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "core/job/value.h"

namespace holdfast {

/// Throws InputError, which begins with `origin`.
Value parse_json(std::string_view text, std::string_view origin);

/// One line, with sorted keys and numbers that read back exactly. JSON cannot hold text that is not
/// UTF-8, as a file's name may be: that goes as {"$bytes":[...]}, which `parse_json` undoes.
std::string format_json(const Value& value);

/// `text` as a JSON string, encoded as by `format_json`.
inline std::string json_string(std::string text) {
  return format_json({.type = Value::Type::text, .text = std::move(text)});
}

}  // namespace holdfast
