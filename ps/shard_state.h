#pragma once

#include <memory>
#include <optional>

#include "params/versions.h"
#include "protocol/actor.h"

namespace holdfast {

/// All that a copy of a shard holds, and that a follower brings along when it is promoted.
struct ShardState {
  Versions versions;
  /// As of the newest version, and the one before.
  Decisions decisions;
  Decisions previous_decisions;

  Step step() const { return versions.newest().progress.step; }
};

/// Makes a shard's state from checkpoint `origin`, or its buffers alone if there is none. It is
/// slow, and safe on any thread. Throws DamagedCheckpoint, or Error if memory is short.
std::unique_ptr<ShardState> load_shard(const Charter& charter, const Store& store, FloatRange range,
                                       std::optional<Step> origin);

}  // namespace holdfast
