#pragma once

#include <span>
#include <vector>

#include "checkpoint/manifest.h"
#include "core/params/layout.h"

// Frozen tensors never change, so all checkpoints share one file of them, which is written before
// step 1: their floats, and then the XXH3-64 of those. These functions block.

namespace holdfast {

inline constexpr std::string_view kFrozenFile = "checkpoints/frozen.bin";

/// Throws Error.
void write_frozen(Store& store, std::span<const float> frozen);

/// Reads nothing if the layout has none. Throws DamagedCheckpoint.
std::vector<float> read_frozen(const Store& store, const ParameterLayout& layout);

}  // namespace holdfast
