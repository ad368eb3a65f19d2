#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace holdfast {

/// How many reads to have under way at once: a bucket's are mostly waiting.
inline std::size_t readers_for(std::string_view path) { return path.starts_with('/') ? 2 : 16; }

/// Calls `task` for each index below `count`, on up to `threads` threads. If tasks throw, it throws
/// what the lowest index did, so that the error does not depend on timing.
void for_each_index(std::size_t count, std::size_t threads,
                    const std::function<void(std::size_t)>& task);

}  // namespace holdfast
