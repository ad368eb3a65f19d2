#pragma once

#include <span>

#include "compute/device.h"

// The Device operations of the same names, as vector loops.

namespace holdfast {

void activate(const Activating& step);
void activation_gradient(const Activating& step, Matrix gradient, std::span<float> bias_gradient);

}  // namespace holdfast
