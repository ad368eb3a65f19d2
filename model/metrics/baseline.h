#pragma once

#include "model/metrics/head_sums.h"

// What the best constant answer scores. Each function gives NaN if the sums do not tell.

namespace holdfast {

/// Without the loss's factor.
double constant_loss(const Head& head, const HeadSums& sums);

/// Of the mean at each place. `weight` is that of the examples.
double constant_squared_error(const TargetSums& targets, double weight);
/// Of the median at each place.
double constant_absolute_error(const TargetSums& targets, double weight);

/// How often the right class is among the `k` commonest, or a unit's commoner answer is right.
double constant_accuracy(const Head& head, const HeadSums& sums, std::size_t k);

}  // namespace holdfast
