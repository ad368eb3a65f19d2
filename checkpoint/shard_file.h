#pragma once

#include <span>
#include <string>

#include "checkpoint/manifest.h"

// A shard's file is arrays of `range.count` little-endian floats, end to end: the weights, then
// each slot of optimizer state. A provided optimizer's state may instead be one array of another
// length, which is read only whole. These functions block.

namespace holdfast {

/// Writes and syncs one shard of checkpoint `step`. Throws Error.
ShardFile write_shard(Store& store, Step step, std::string name, FloatRange range,
                      std::span<const float> weights, std::span<const float> slots);

/// Throws DamagedCheckpoint unless every shard and row file is there with the right size. It reads
/// no contents.
void require_shards(const Store& store, const Manifest& manifest);

/// Reads every shard and row file, in bounded memory. Throws DamagedCheckpoint.
void verify_shards(const Store& store, const Manifest& manifest);

/// Reads `range`, however the checkpoint was sharded, and verifies what it reads. `slots` may be
/// empty, for the weights alone. Throws DamagedCheckpoint.
void read_range(const Store& store, const Manifest& manifest, FloatRange range,
                std::span<float> weights, std::span<float> slots);

/// All of the flat weights. Throws DamagedCheckpoint.
std::vector<float> read_weights(const Store& store, const Manifest& manifest);

}  // namespace holdfast
