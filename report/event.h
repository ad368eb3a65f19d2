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

/// Now, in seconds since 1970.
double unix_time();

}  // namespace holdfast
