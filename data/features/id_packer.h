#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "data/batch.h"
#include "data/features/packer.h"

namespace holdfast {

/// What an id feature reads: the key of each field or part, followed by that of its weights if it
/// has any, and at last the key of a cross's own weights. Keys `with_makers` give fields that
/// only the feature's packer can read.
std::vector<Key> id_keys(const FeatureSpec& feature, bool with_makers = false);

/// `feature` must outlive the result.
std::unique_ptr<Packer> make_id_packer(const FeatureSpec& feature);

/// Appends one example's packed ids to `column`, and moves `at` past them.
void take_ids(const float*& at, std::size_t fields, Column& column);
/// Does the same for the values that follow the ids of a feature with `keep_values`.
void take_id_values(const float*& at, Column& column);

}  // namespace holdfast
