#pragma once

#include <cstdint>
#include <memory>

#include "compute/device.h"

namespace holdfast {

/// This processor. Products use `threads` threads, and their rounding depends on that number.
std::unique_ptr<Device> make_cpu_device(std::uint32_t threads);

}  // namespace holdfast
