#pragma once

#include <cstddef>

#include "compute/device.h"

// As in Device.

namespace holdfast {

void gather(ConstMatrix table, const Bags& bags, std::size_t first, Matrix y);
void scatter(ConstMatrix gradient, const Bags& bags, std::size_t first, Matrix table_gradient);

}  // namespace holdfast
