#pragma once

#include "compute/device.h"

// As in Device.

namespace holdfast {

void pair_dots(const Vectors& vectors, Matrix y);
void pair_dots_gradient(const Vectors& vectors, ConstMatrix gradient, Matrix x_gradient);
void pair_sum(const Vectors& vectors, Matrix y);
void pair_sum_gradient(const Vectors& vectors, ConstMatrix gradient, Matrix x_gradient);

}  // namespace holdfast
