#pragma once

#include <functional>
#include <string_view>

namespace holdfast {

/// Takes one line for a replica's log. It never throws, and any thread may call it.
using Log = std::function<void(std::string_view line)>;

}  // namespace holdfast
