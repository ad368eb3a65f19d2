#pragma once

#include <string>
#include <string_view>

#include "core/base/encoding.h"

namespace holdfast {

/// Appends U+FFFD for what is not a character.
void append_utf8(char32_t character, std::string& text);

/// `text` with its accents joined to their letters (NFC), which macOS keeps apart. The result is
/// `text` itself or lies in `scratch`.
std::string_view composed(std::string_view text, std::string& scratch);

}  // namespace holdfast
