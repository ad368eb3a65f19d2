#pragma once

#include <span>

#include "core/params/progress.h"

namespace holdfast {

/// What the summed gradient of the update after `progress` is divided by: its slices' `weight`.
///
/// Lanes run dry unevenly, so an epoch may end on a handful of examples, and their mean at the full
/// rate can undo much of the training. Such a remainder counts as a sixteenth of a batch, unless
/// the layout has torch groups: PyTorch takes a last batch's mean like any other.
double divisor_of(const Progress& progress, std::span<const SliceReport> slices,
                  const ParameterLayout& layout);

}  // namespace holdfast
