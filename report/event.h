#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace holdfast {

using EventValue = std::variant<std::uint64_t, double, std::string>;
using EventFields = std::vector<std::pair<std::string, EventValue>>;

/// One line of events.jsonl. `time` is in seconds since 1970.
std::string event_line(double time, std::string_view event, const EventFields& fields);

/// `text` as a JSON string, with its quotes. Bytes that are not UTF-8 are replaced.
std::string json_quoted(std::string_view text);

/// Now, in seconds since 1970.
double unix_time();

}  // namespace holdfast
