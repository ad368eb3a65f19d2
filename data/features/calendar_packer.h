#pragma once

#include <memory>

#include "data/features/packer.h"

namespace holdfast {

/// For a number feature with `calendar`: it packs the sine and the cosine of how far a date has
/// come in each cycle. `feature` must outlive the result.
std::unique_ptr<Packer> make_calendar_packer(const FeatureSpec& feature);

}  // namespace holdfast
