#pragma once

#include <chrono>

namespace holdfast {

using Duration = std::chrono::nanoseconds;
/// Monotonic, and meaningful within one process only: messages carry durations.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

constexpr double to_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

constexpr Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace holdfast
