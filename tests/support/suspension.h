#pragma once

#include <chrono>
#include <functional>

#include "core/base/clock.h"

namespace holdfast {

/// `suspend_this_process` stops it for twice as long, since a signal takes time to have effect.
inline constexpr Duration kLeastSuspension = std::chrono::milliseconds(500);

/// Has another process stop this one with SIGSTOP, and returns once it has been continued.
void suspend_this_process();

/// Suspends this process, and returns how far `now` falls behind the steady clock meanwhile.
Duration time_left_out(const std::function<Instant()>& now);

}  // namespace holdfast
