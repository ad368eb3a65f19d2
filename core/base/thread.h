#pragma once

#include <functional>
#include <thread>

namespace holdfast {

/// Starts a thread with outside signals blocked, so that they stay pending for the thread that
/// waits for them. `name` must outlive the thread. Throws Error.
std::jthread start_thread(const char* name, std::function<void()> body);

}  // namespace holdfast
