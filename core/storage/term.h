#pragma once

#include <cstdint>

namespace holdfast {

/// Counts the times that a supervisor has taken a model directory's lease.
enum class Term : std::uint64_t { none = 0 };

}  // namespace holdfast
