#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "core/protocol/packed_arrays.h"
#include "ps/shard_state.h"

namespace holdfast {

/// A primary's side of one pairing: it sends the follower a snapshot, and then every update.
///
/// Training goes on while the snapshot travels. The tables go run by run among the updates, each
/// as it is at that point, so nothing has to be set aside for them. Once the follower has it all,
/// the primary shows workers no version that the follower lacks, so the follower can take its place
/// at any time.
class Replicator {
 public:
  /// `state` must outlive it.
  Replicator(Context& context, Pairing pairing, const ShardState& state);
  Replicator(const Replicator&) = delete;
  Replicator& operator=(const Replicator&) = delete;
  ~Replicator();

  Pairing pairing() const { return pairing_; }
  LinkId link() const { return link_; }

  /// The follower has asked, for the first time or on a new link.
  void follow(LinkId link, const Follow& request);
  void applied(const Applied& answer);

  /// Whether the primary must wait for the follower before it makes another version.
  bool is_full() const;
  /// The newest version that workers may be shown; nothing until the follower has caught up.
  std::optional<Step> limit() const { return applied_; }

  /// Where to put the next update's summed gradient; null if nobody follows yet.
  std::shared_ptr<Buffer> take_buffer();
  /// The state must make this update before the next call of any other function.
  void send(std::span<const SliceReport> slices, double weight,
            const std::shared_ptr<Buffer>& gradient, const TableSums& rows);

  /// How long the follower has owed an answer.
  Duration late_for() const;

 private:
  /// The follower may read these in place, so they are held until it has answered for their
  /// version, even if its link breaks first. Then an update is sent again.
  struct Unanswered {
    Update update;
    Payload gradient;
    Payload rows;
  };

  bool is_owed() const;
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
  /// The first `unanswered_count_` count, and the others are kept for their memory.
  std::vector<Unanswered> unanswered_;
  std::size_t unanswered_count_ = 0;
  std::optional<Step> applied_;
  Instant owed_since_;

  /// Held until the follower has taken it in.
  struct Snapshot {
    explicit Snapshot(Memory memory) : writer(memory) {}

    std::vector<Payload> dense;
    /// The rows go on here; after the last table comes the end.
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
