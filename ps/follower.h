#pragma once

#include <memory>
#include <optional>

#include "core/protocol/peer.h"
#include "ps/block_decoder.h"
#include "ps/shard_state.h"

namespace holdfast {

/// The second copy of a shard. It takes a snapshot from its primary and repeats every update after
/// it, and so has the same bytes. It dials again whenever its link breaks. For the node's thread.
class Follower {
 public:
  /// `context` must outlive it. `state` has its buffers and no version yet.
  Follower(Context& context, ShardId shard, std::unique_ptr<ShardState> state)
      : context_(context),
        shard_(shard),
        state_(std::move(state)),
        decoder_(context.config),
        clipping_(state_->make_clipping(context.config)) {}

  /// Asks `primary` for a snapshot if the pairing is new. Call it before any other function.
  void pair_with(const Address& primary, Pairing pairing);
  void on_tick();
  /// `received` and `closed` return false, and do nothing, unless `link` leads to the primary.
  bool received(LinkId link, Message message, Payload payload);
  bool closed(LinkId link, std::string_view why);

  std::uint64_t table_bytes() const { return state_->table_bytes(); }

  /// Gives up the state, once the whole snapshot has come. Only the destructor may follow.
  std::unique_ptr<ShardState> promote();

 private:
  void receive(const SnapshotPart& part, Payload payload);
  void receive(const SnapshotRows& rows, const Payload& payload);
  void receive_undo(const Payload& payload);
  void receive(const Update& update, const Payload& gradient);
  /// Drops the gradients of the rows that have yet to come.
  void skip_missing_rows();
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
  /// Whether a whole snapshot has come under this pairing.
  bool is_whole_ = false;
  Pairing pairing_ = Pairing::none;
  std::optional<Peer> primary_;
  std::uint64_t attempts_ = 0;
  PartialSnapshot partial_;
  /// The payload of a RowGradients, until its Update comes.
  Payload row_gradients_;
  BlockDecoder decoder_;
  Clipping clipping_;
  /// A member only so that a step allocates nothing.
  TableSums rows_;
};

}  // namespace holdfast
