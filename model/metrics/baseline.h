#pragma once

#include "model/metrics/head_sums.h"

// What the best constant answer scores. Each function gives NaN if the sums do not tell.

namespace holdfast {

/// The loss of the best constant, without the loss's factor.
double constant_loss(const Head& head, const HeadSums& sums);

/// The squared error of the mean at each position. `weight` is the examples' total weight.
double constant_squared_error(const TargetSums& targets, double weight);
/// The absolute error of the median at each position.
double constant_absolute_error(const TargetSums& targets, double weight);

/// How often the right class is among the `k` commonest, or a unit's commoner answer is right.
double constant_accuracy(const Head& head, const HeadSums& sums, std::size_t k);

}  // namespace holdfast
