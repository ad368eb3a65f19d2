#pragma once

#include <memory>

#include "data/features/packer.h"

namespace holdfast {

/// Whether the feature is a number that a cross-entropy needs to lie from 0 to 1.
bool needs_probabilities(const Job& job, const FeatureSpec& feature);

/// The feature's `packer`, which for such a number finds a flaw in any other value.
std::unique_ptr<Packer> checking_probabilities(const Job& job, const FeatureSpec& feature,
                                               std::unique_ptr<Packer> packer);

}  // namespace holdfast
