#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "collectives/forwarding_group.h"

namespace holdfast {

/// Exchanges runs of any length through a bounded amount of memory. A newcomer is sent a model's
/// whole state, and a communicator would keep copies of that for each. For one thread at a time.
class PiecewiseExchange {
 public:
  /// The parts of what goes to one member, in order.
  using Stream = std::deque<std::span<const float>>;

  /// Empties `streams`. They are by rank, as is the result: what each member sent, in shared memory
  /// that the next call may overwrite. Throws as `group` does.
  std::vector<Payload> exchange(ForwardingGroup& group, std::span<Stream> streams,
                                Instant deadline);

 private:
  /// Room for the streams that begin with these pieces, and nothing in it yet.
  std::vector<Payload> room_for(std::span<const Payload> pieces);
  void drop_if_oversized(std::size_t floats);

  std::shared_ptr<Buffer> buffer_;
};

}  // namespace holdfast
