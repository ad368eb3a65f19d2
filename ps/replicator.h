#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "core/protocol/packed_arrays.h"
#include "ps/shard_state.h"
#include "ps/update_order.h"

namespace holdfast {

/// A primary's side of one pairing: it sends the follower a snapshot, and then every update.
///
/// Training goes on while the snapshot travels. The tables are sent in runs of rows between the
/// updates, each run as it is at that point, so no row has to be set aside. For the node's thread.
class Replicator {
 public:
  /// `context` and `state` must outlive it.
  Replicator(Context& context, Pairing pairing, const ShardState& state);
  Replicator(const Replicator&) = delete;
  Replicator& operator=(const Replicator&) = delete;
  /// Closes the link to the follower.
  ~Replicator();

  Pairing pairing() const { return pairing_; }
  LinkId link() const { return link_; }

  /// Takes `link` as the follower's, and sends it a snapshot, or only the updates that it lacks.
  /// Closes `link` instead if a later request has come already.
  void follow(LinkId link, const Follow& request);
  void applied(const Applied& answer);

  /// Whether the primary must wait for the follower before it makes another version.
  bool is_full() const;
  /// The newest version that the follower has; nothing until it has the whole snapshot.
  std::optional<Step> follower_version() const { return applied_; }

  /// Where to put the next update's summed gradient; null if nobody follows yet.
  std::shared_ptr<Buffer> take_buffer();
  /// Sends `update`, whose coded dense sum is in `gradient`. It must be applied to the state before
  /// any other call.
  void send(const ReadyUpdate& update, double weight, const std::shared_ptr<Buffer>& gradient);

  /// How long the follower has owed an answer.
  Duration late_for() const;

 private:
  /// The follower may read an update's payloads in place, so they are held until it has answered
  /// for that version. If its link breaks first, they are sent again on the next.
  struct Unanswered {
    Update update;
    Payload gradient;
    Payload rows;
  };

  bool awaits_answer() const;
  void send_dense();
  void send_rows();
  void send(const Unanswered& sent);

  Context& context_;
  Pairing pairing_;
  const ShardState& state_;
  LinkId link_ = LinkId::none;
  std::uint64_t attempt_ = 0;
  BufferPool gradients_;
  PackedArrayWriter row_gradients_;
  std::size_t most_unanswered_;
  /// Oldest first. Entries beyond `unanswered_count_` are kept only to reuse their memory.
  std::vector<Unanswered> unanswered_;
  std::size_t unanswered_count_ = 0;
  std::optional<Step> applied_;
  Instant waiting_since_;

  /// A snapshot that is being sent. Its payloads are held until the follower has copied them.
  struct Snapshot {
    explicit Snapshot(Memory memory) : writer(memory) {}

    std::vector<Payload> dense;
    /// The next run of rows starts in this table, at the id `next`.
    std::size_t table = 0;
    RowId next = 0;
    RowRun run;
    PackedArrayWriter writer;
    std::uint64_t runs_taken = 0;
    std::deque<Payload> runs;
    std::optional<Payload> end;
  };
  std::optional<Snapshot> snapshot_;
};

}  // namespace holdfast
