#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/math/square_sum.h"
#include "core/params/progress.h"
#include "core/protocol/held_lanes.h"
#include "core/protocol/plan.h"

// The messages on a step's path: between workers and primaries, and between primaries and
// followers. docs/architecture.md explains the rules that they follow.

namespace holdfast {

/// The shard whose primary decides for all: when to checkpoint, and the order of async updates.
inline constexpr ShardId kLeadShard{};

/// An async update that the lead shard has given its place in the order.
struct OrderedUpdate {
  /// The version that the update makes; 0 if the lane has made none in this timeline.
  Step step = 0;
  SliceRequest request;
};

/// What the lead shard has decided as of a version. Workers carry it to the other shards, which
/// keeps the master off a step's path.
struct Decisions {
  /// Every shard writes a checkpoint when it commits this version.
  Step save_at = 0;
  /// By lane, the last update: enough to compute it again for a shard that never got it.
  std::vector<OrderedUpdate> ordered;
};

/// Asks for a version. It changes nothing, and waits at the server until it can be answered or the
/// same link sends another. In async mode any later version will do.
struct Pull {
  View view = View::none;
  ShardId shard{};
  Step version = 0;
  /// Comes back in the answer.
  std::uint64_t serial = 0;
  /// The lanes that the answer is to cover. Only the lead shard is asked about any.
  HeldLanes lanes;
};

/// Answers a pull. The payload is the shard's weights.
struct Weights {
  std::uint64_t serial = 0;
  /// The version's progress, without the cursors.
  Progress progress;
  /// The newest version that the shard could have given.
  Step newest = 0;
  /// What each of the pull's lanes gives to the next update.
  std::vector<SliceRequest> requests;
  /// `ordered` has only the pull's lanes that have made an update.
  Decisions decisions;
};

/// Answers a pull for a version that is gone.
struct Superseded {
  std::uint64_t serial = 0;
  Step oldest = 0;
};

/// Asks for rows as of a version that the shard has shown, or in async mode as of the newest. It
/// changes nothing. The payload is lists of ids, one for each table in turn, slice after slice.
struct PullRows {
  View view = View::none;
  ShardId shard{};
  Step version = 0;
  /// Comes back in the answer.
  std::uint64_t serial = 0;
  /// The rows are as a checkpoint of `version` would give them: zeros for an id that has none. The
  /// version counts as gone unless it is the shard's newest.
  bool as_saved = false;
  /// `version` is the shard's next; if it is not, there is no answer. The rows are right but for
  /// those that its update will touch, which a RowPatch then brings.
  bool is_ahead = false;
};

/// Answers PullRows. The payload is the rows of every list, end to end, unless the version is gone.
struct PulledRows {
  std::uint64_t serial = 0;
  bool is_gone = false;
};

/// Mends the answer to a pull ahead. It goes before the Weights of its version, unless the shard is
/// past that by then. For each list in turn, the payload has the places of the ids whose rows have
/// changed, as 32 bits each, and then those rows.
struct RowPatch {
  std::uint64_t serial = 0;
  /// By list.
  std::vector<std::uint32_t> counts;
};

/// Goes before a Push or an Update. The payload is the gradient of the shard's rows.
struct RowGradients {};

/// Goes before a Push, while the backward pass is still under way. The payload is a piece of the
/// gradient that ends where the shard does, or where the last piece began.
struct GradientPiece {
  bool is_first = false;
};

/// The payload is the shard's part of the slices' summed gradient, or empty if the slices are.
struct Push {
  View view = View::none;
  ShardId shard{};
  /// The newest plan that the worker has acted on.
  Revision revision = Revision::none;
  /// The oldest version that the gradient was computed from.
  Step version = 0;
  /// In async mode, the version that this update makes; 0 asks the lead shard to choose it.
  Step ordered_as = 0;
  Step save_at = 0;
  /// Comes back in the PushReply.
  std::uint64_t serial = 0;
  std::vector<SliceReport> slices;
  /// The payload is only what the pieces before it have left.
  bool follows_pieces = false;
  /// In async mode with `optimizer.clip_norm`: the norm of the whole summed gradient.
  double gradient_norm = 0;
};

/// From a shard that has all its pushes but needs the norm of the whole gradient to clip them. It
/// goes once to each pull that waits for the update.
struct NormPart {
  /// The pull's.
  std::uint64_t serial = 0;
  /// Of the shard's part of the summed gradient.
  SquareSum squares;
};

/// Answers a NormPart. Every worker finds the same norm, so the first to arrive counts.
struct Norm {
  View view = View::none;
  ShardId shard{};
  /// The version that the update makes.
  Step step = 0;
  double gradient_norm = 0;
};

/// The lead shard's answer to an async push.
struct PushReply {
  std::uint64_t serial = 0;
  /// The version that the update makes. Nothing if the push was refused: too stale, or done by
  /// another worker.
  std::optional<Step> ordered_as;
  Step save_at = 0;
};

/// A follower asks its primary for a snapshot, and for every update after it.
struct Follow {
  ShardId shard{};
  Pairing pairing = Pairing::none;
  /// Counts the follower's links, since an old one's request may arrive after a new one's.
  std::uint64_t attempt = 0;
  /// The version that the follower has whole from an earlier link. It then needs only the updates.
  std::optional<Step> holds;
};

/// A snapshot begins with up to three parts, in the order of `Kind`. The payload is the part.
struct SnapshotPart {
  enum class Kind : std::uint8_t { previous_weights, slots, weights };

  Kind kind = Kind::weights;
  Progress progress;
  Decisions decisions;
};

/// After the SnapshotParts come the tables, in turn, with updates in between. The payload is a run
/// of rows as of the last update. The follower skips updates to ids that have yet to come.
struct SnapshotRows {
  std::uint32_t table = 0;
  /// About how many ids the whole table has.
  std::uint64_t ids = 0;
  /// Where the table goes on; nothing if this is the end of it.
  std::optional<RowId> next;
};

/// Ends a snapshot. The payload is the tables' undo records.
struct SnapshotEnd {};

/// One update, for a follower to repeat. The payload is the summed gradient, not yet clipped.
struct Update {
  /// The version that the update makes.
  Step step = 0;
  std::vector<SliceReport> slices;
  /// As in Decisions.
  Step save_at = 0;
  double weight = 0;
  /// As in Progress.
  double gradient_norm = 0;
  /// What the update adds to `Decisions::ordered`, if anything.
  std::optional<OrderedUpdate> ordered;
};

/// The follower holds this version, and has let go of the payloads that led to it.
struct Applied {
  Step version = 0;
  /// How many runs of rows the follower has taken on this link.
  std::uint64_t runs = 0;
  /// The follower has had the whole snapshot.
  bool is_whole = false;
};

}  // namespace holdfast
