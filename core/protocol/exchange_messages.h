#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/base/ids.h"
#include "core/params/progress.h"

// The messages between workers that exchange blocks. collectives/exchange.h has the rules.

namespace holdfast {

/// Identifies one set of members. The ids that any one worker sees rise.
enum class ExchangeId : std::uint64_t { none = 0 };

/// What a member says of its NCCL communicator, until all have connected.
struct NcclNews {
  /// Where the members meet. Only the first member sends it.
  std::vector<std::byte> ticket;
  bool is_connected = false;
};

/// What goes with a block's values.
struct BlockLabel {
  /// The subtree, if the values are a run of its gradient.
  std::vector<SliceReport> slices;
  /// The version, if the block offers one or the values are of its weights.
  std::optional<Progress> progress;
  /// How many values travel apart from the label, over NCCL.
  std::uint64_t nccl_floats = 0;
  NcclNews nccl;
};

/// One of the blocks that a member sends another in a round. The payload is its values.
struct BlockMessage {
  ExchangeId exchange = ExchangeId::none;
  std::uint64_t round = 0;
  Incarnation from = Incarnation::none;
  /// The block's place among the `count` that this sender sends this receiver in the round. `count`
  /// is at least 1.
  std::uint32_t index = 0;
  std::uint32_t count = 0;
  BlockLabel label;
};

/// From a worker to its supervisor, which passes the block on over MPI.
struct RelayedBlock {
  /// The receiver's index among the workers.
  std::uint32_t worker = 0;
  BlockMessage block;
};

}  // namespace holdfast
