#pragma once

#include "compute/device.h"

// The Device operations of the same names, as vector loops.

namespace holdfast {

void softmax(ConstMatrix x, Matrix y);
void softmax_gradient(ConstMatrix y, Matrix gradient);
double score(const Scoring& scoring);

}  // namespace holdfast
