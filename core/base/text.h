#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/base/clock.h"

namespace holdfast {

/// The candidate that the fewest edits turn `word` into; nothing if there are no candidates.
std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates);

/// "1,234,567".
std::string with_commas(std::uint64_t number);

/// "1 worker", "3 workers".
std::string counted(std::uint64_t number, std::string_view noun);

/// "512 B", "3.4 MB", "12.0 GB".
std::string in_bytes(std::uint64_t bytes);

/// "31 ms", "2.5 s", "4 min 10 s", "2 h 5 min".
std::string to_string(Duration duration);

/// `text` with control characters spelt out ("\x1b"), so that it cannot drive a terminal or forge a
/// line of a log.
std::string printable(std::string_view text);

}  // namespace holdfast
