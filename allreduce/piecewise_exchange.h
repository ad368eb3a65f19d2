#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "collectives/communicator.h"

namespace holdfast {

/// Exchanges runs of any length through a bounded amount of memory. A newcomer is sent a model's
/// whole state, and a communicator would keep copies of that for each. For one thread at a time.
class PiecewiseExchange {
 public:
  /// The parts of what goes to one member, in order.
  using Stream = std::deque<std::span<const float>>;

  /// Empties `streams`, which are by rank. Returns what the members sent, end to end in shared
  /// memory, which the next call may overwrite. Throws as `group` does.
  Payload exchange(Communicator& group, std::span<Stream> streams, Instant deadline);

 private:
  std::shared_ptr<Buffer> room_for(std::size_t floats);

  std::vector<std::vector<float>> pieces_;
  std::shared_ptr<Buffer> buffer_;
};

}  // namespace holdfast
