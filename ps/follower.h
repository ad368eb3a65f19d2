#pragma once

#include <memory>
#include <optional>

#include "core/protocol/peer.h"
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

  std::uint64_t table_bytes() const { return state_->table_bytes(); }

  /// Gives up the state, which must be whole.
  std::unique_ptr<ShardState> promote();

 private:
  void receive(const SnapshotPart& part, Payload payload);
  void receive(const SnapshotRows& rows, const Payload& payload);
  void receive_undo(const Payload& payload);
  void receive(const Update& update, const Payload& gradient);
  /// Drops the gradients of the rows that have yet to come.
  void pass_over_missing_rows();
  void answer();

  /// What has come of a snapshot on this link.
  struct PartialSnapshot {
    std::optional<Version> previous;
    Decisions previous_decisions;
    Payload slots;
    std::uint64_t runs = 0;
    /// The rows have come up to this table, and this id in it.
    std::size_t table = 0;
    RowId next = 0;
  };

  Context& context_;
  ShardId shard_;
  std::unique_ptr<ShardState> state_;
  /// It has had a whole snapshot under this pairing.
  bool is_whole_ = false;
  Pairing pairing_ = Pairing::none;
  std::optional<Peer> primary_;
  std::uint64_t attempts_ = 0;
  PartialSnapshot partial_;
  /// Of the update that comes next.
  Payload attached_;
  TableSums rows_;
  // Kept for their memory.
  Progress next_;
  std::vector<float> block_;
};

}  // namespace holdfast
