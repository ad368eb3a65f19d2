#pragma once

#include <cstddef>
#include <span>
#include <tuple>
#include <variant>
#include <vector>

#include "core/protocol/control_messages.h"
#include "core/protocol/exchange_messages.h"
#include "core/protocol/training_messages.h"

namespace holdfast {

template <class... Types>
struct MessageList {
  using Pointer = std::variant<const Types*...>;
  using OneOfEach = std::tuple<Types...>;
};

using Messages = MessageList<Hello, End, Heartbeat, Plan, SaveOrder, Evaluate, DeathAck, Restart,
                             Retire, WorkerReport, ServerReport, SupervisorReport, Pull, Weights,
                             Superseded, Push, PushReply, Follow, SnapshotPart, Update, Applied,
                             PullRows, PulledRows, RowGradients, SnapshotRows, SnapshotEnd,
                             GradientPiece, BlockMessage, RelayedBlock, RowPatch, NormPart, Norm>;

/// A pointer to any message. It owns nothing.
using Message = Messages::Pointer;

/// A message on the wire is its place in `Messages`, as one byte, and then its fields as
/// core/base/serialize.h writes them. The replicas of a job are of one release, so there is no
/// other versioning.
///
/// Each result lasts until the next call of its function, and reuses the memory of the last one.
class Codec {
 public:
  std::span<const std::byte> encode(Message message);
  /// Throws Error if `bytes` are not exactly one message.
  Message decode(std::span<const std::byte> bytes);

 private:
  std::vector<std::byte> encoded_;
  Messages::OneOfEach decoded_;
};

}  // namespace holdfast
