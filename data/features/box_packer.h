#pragma once

#include <memory>
#include <vector>

#include "data/batch.h"
#include "data/features/packer.h"

namespace holdfast {

/// What a boxes feature reads. The first four are the coordinates.
std::vector<Key> box_keys(const FeatureSpec& feature);

/// `feature` must outlive the result.
std::unique_ptr<Packer> make_box_packer(const FeatureSpec& feature);

/// Appends one example's packed boxes to `column`, counts in `omitted` what it lacks, and moves
/// `at` past them.
void take_boxes(const float*& at, Column& column, Omissions& omitted);

}  // namespace holdfast
