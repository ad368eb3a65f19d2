#pragma once

#include <functional>
#include <thread>

namespace holdfast {

/// Starts a thread that no signal from outside reaches, so that those which the process waits for
/// stay pending. `name` must outlive it. Throws Error if it cannot.
std::jthread start_thread(const char* name, std::function<void()> body);

}  // namespace holdfast
