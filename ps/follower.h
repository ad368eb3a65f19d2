#pragma once

#include <memory>
#include <optional>

#include "protocol/peer.h"
#include "ps/shard_state.h"

namespace holdfast {

/// The second copy of a shard. It repeats its primary's updates, and so has the same bytes.
class Follower {
 public:
  /// `state` has its buffers and no version yet.
  Follower(Context& context, ShardId shard, std::unique_ptr<ShardState> state)
      : context_(context), shard_(shard), state_(std::move(state)) {}

  /// Starts afresh if the pairing is new.
  void pair_with(const Address& primary, Pairing pairing);
  void on_tick();
  /// Each is true if the link is this follower's.
  bool received(LinkId link, Message message, Payload payload);
  bool closed(LinkId link, std::string_view why);

  /// Gives up the state, which must have a version.
  std::unique_ptr<ShardState> promote();

 private:
  void receive(const SnapshotPart& part, Payload payload);
  void receive(const Update& update, const Payload& gradient);

  /// The state is replaced only by a whole snapshot: until then it may still be promoted.
  struct PartialSnapshot {
    std::optional<Version> previous;
    Decisions previous_decisions;
    Payload slots;
  };

  Context& context_;
  ShardId shard_;
  std::unique_ptr<ShardState> state_;
  bool has_version_ = false;
  Pairing pairing_ = Pairing::none;
  std::optional<Peer> primary_;
  std::uint64_t attempts_ = 0;
  PartialSnapshot partial_;
};

}  // namespace holdfast
