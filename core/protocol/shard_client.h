#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/protocol/actor.h"
#include "core/protocol/packed_arrays.h"
#include "core/protocol/peer.h"

namespace holdfast {

/// What a worker pushes. Both parts are empty if the slices are.
struct SummedGradient {
  /// The whole flat vector, in the job's GradientCoding.
  std::shared_ptr<Buffer> dense;
  /// By shard; none without tables.
  std::vector<Payload> rows;
};

/// One shard's answer to a pull of rows.
struct ShardRows {
  /// The payload of PulledRows.
  Payload rows;
  /// If they were pulled ahead: the counts and the payload of their RowPatch.
  std::vector<std::uint32_t> patched;
  Payload patch;
};

/// Pulls from and pushes to the primaries of one view, so that its owner need not think of shards.
class ShardClient {
 public:
  enum class RowsState : std::uint8_t { awaited, pulled, gone };

  /// Dials the primaries, who hold `blocks` between them.
  ShardClient(Context& context, const Placement& placement, Blocks blocks);

  View view() const { return view_; }
  std::size_t shards() const { return peers_.size(); }

  /// From the next pull on, the lead shard's answer has the requests of `lanes`.
  void ask_about(const HeldLanes& lanes) { lead_pull_.lanes = lanes; }
  /// Asks every shard for `version`, in place of any earlier pull, whose weights are released. The
  /// pull is repeated on each new link, and for a later version if this one is gone.
  void pull(Step version);
  /// Lets go of the weights, and ignores any that are still to come.
  void release();
  bool is_pulled() const { return answered_ == shards(); }
  /// By shard, once pulled.
  std::span<const Weights> answers() const { return answers_; }
  std::span<const Payload> weights() const { return weights_; }

  /// Asks each shard for its part of the rows that `slices` need, in place of any earlier request.
  /// The request is repeated on each new link.
  void pull_rows(Step version, std::span<const std::vector<Lookup>> slices);
  /// The same for the version after the newest, beside the last request. Any later `pull_rows`, or
  /// a broken link, cancels it.
  void pull_rows_ahead(Step version, std::span<const std::vector<Lookup>> slices);
  /// Once `version` is pulled: puts the pull ahead in the place of the last request. False unless
  /// it was of that version, and every shard has patched its answer.
  bool take_rows_ahead(Step version);
  /// From now on rows are asked for as a checkpoint would give them.
  void pull_rows_as_saved() { rows_.message.as_saved = true; }
  RowsState rows_state() const;
  /// By shard, once pulled: they are good until the next `pull_rows` or `take_rows_ahead`.
  std::span<const ShardRows> rows() const { return rows_.answers; }

  /// Splits the tables' gradients by shard, into `gradient.rows`.
  void split_rows(const TableSums& rows, SummedGradient& gradient);
  /// Sends ahead of its push what `dense` has from `offset` on, which is where a block begins.
  void push_ahead(const std::shared_ptr<Buffer>& dense, std::size_t offset);
  /// Another gradient is being computed, perhaps in the same buffer.
  void forget_ahead() { std::ranges::fill(ahead_, Ahead{}); }
  /// Sends one shard its part of `gradient`, less what went ahead. Fills in the message's view and
  /// shard.
  void push(ShardId shard, Push& message, const SummedGradient& gradient);

  /// The norm of the summed gradient that makes `version`, once the pull of that version has
  /// brought it, or every shard's part of it. `rest` is the part that no server holds.
  std::optional<double> norm_of(Step version, const SquareSum& rest = {}) const;
  /// Gives the norm to the shards that have asked the pull of `version` for it since the last call.
  void pass_on_norm(Step version, double norm);

  /// `received` and `closed` return true if `link` is to one of the primaries.
  bool received(LinkId link, Message message, Payload payload);
  bool closed(LinkId link, std::string_view why);
  /// Dials the broken links that are due. True if there was one: pushes on it may have been lost.
  bool redial();

  /// A shard that has been out of reach for longer than the timeout.
  std::optional<ShardId> unreachable() const;

 private:
  struct RowRequest {
    PullRows message;
    /// By shard: the ids, until it has answered.
    std::vector<Payload> queries;
    std::vector<ShardRows> answers;
    /// The shards that have yet to answer, or to patch.
    std::size_t awaited = 0;
    bool is_gone = false;
  };

  /// What the answers to the present pull have said of the gradient's norm.
  struct NormRound {
    /// From a shard that has made the version.
    std::optional<double> norm;
    SquareSum squares;
    /// How many shards' parts are in `squares`.
    std::size_t parts = 0;
  };

  /// What one link has had of the gradient that is being computed.
  struct Ahead {
    LinkId link = LinkId::none;
    const Buffer* gradient = nullptr;
    std::size_t floats = 0;
    std::size_t pieces = 0;
  };

  /// What went ahead to `shard`. It is reset unless it was of this gradient and on the present
  /// link.
  Ahead& ahead_of(std::size_t shard, const Buffer* gradient);
  /// The values in `range` of a coded gradient.
  Payload part_of(const std::shared_ptr<Buffer>& dense, FloatRange range) const;
  std::optional<std::size_t> shard_of(LinkId link) const;
  /// Dials the shard's primary if that is due. True if it did.
  bool dial(std::size_t shard);
  void ask(std::size_t shard);
  void request_rows(RowRequest& request, Step version, std::span<const std::vector<Lookup>> slices);
  void ask_for_rows(RowRequest& request, std::size_t shard);
  /// True if the message is about rows.
  bool take_rows(std::size_t shard, Message message, Payload& payload);
  void take_norm_part(std::size_t shard, const NormPart& part);

  Context& context_;
  View view_;
  Blocks blocks_;
  std::deque<Peer> peers_;
  std::unordered_map<LinkId, std::size_t> shard_by_link_;
  Pull lead_pull_;
  std::optional<Step> wanted_;
  std::uint64_t serial_ = 1;
  std::vector<Weights> answers_;
  std::vector<Payload> weights_;
  std::size_t answered_ = 0;
  NormRound round_;
  /// By shard, the serial of the last pull that has had its part of the norm.
  std::vector<std::uint64_t> measured_for_;
  /// The shards that have sent their part, and have not been sent the norm since.
  std::vector<std::size_t> wanting_norm_;
  std::vector<Ahead> ahead_;
  RowRequest rows_;
  /// Its serial is 0 if there is none.
  RowRequest rows_ahead_;
  std::uint64_t rows_serial_ = 0;
  /// Queries and gradients have a writer each, since their buffers differ in size.
  PackedArrayWriter queries_;
  PackedArrayWriter gradients_;
};

}  // namespace holdfast
