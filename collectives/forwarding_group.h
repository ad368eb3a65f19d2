#pragma once

#include "collectives/pairwise_group.h"

namespace holdfast {

/// A group for a member that carries another process's values.
class ForwardingGroup : public PairwiseGroup {
 public:
  /// An `exchange` that spares the caller two copies: each run is given in parts, and comes in a
  /// buffer, which may be shared memory. This member's own entries are empty.
  virtual std::span<const Payload> forward(std::span<const Runs> parts, Instant deadline) = 0;

 protected:
  using PairwiseGroup::PairwiseGroup;
};

}  // namespace holdfast
