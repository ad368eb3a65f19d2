#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "ps/shard_state.h"

namespace holdfast {

/// A primary's side of one pairing: it sends the follower a snapshot, and then every update.
///
/// Training goes on while the snapshot travels. From the follower's first answer on, the primary
/// shows workers no version that the follower lacks, so the follower can take its place at any
/// time.
class Feed {
 public:
  Feed(Context& context, Pairing pairing, FloatRange range);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed();

  Pairing pairing() const { return pairing_; }
  LinkId link() const { return link_; }

  /// The follower has asked, for the first time or on a new link.
  void follow(LinkId link, const Follow& request, const ShardState& state);
  void applied(Step version);

  /// Whether the primary must wait for the follower before it makes another version.
  bool is_full() const;
  /// The newest version that workers may be shown; nothing until the follower has answered.
  std::optional<Step> limit() const { return applied_; }

  /// Where to put the next update's summed gradient; null if nobody follows yet.
  std::shared_ptr<Buffer> take_buffer();
  void send(const Progress& next, const Decisions& decisions, double weight,
            const std::shared_ptr<Buffer>& gradient);

  /// How long the follower has owed an answer.
  Duration late_for() const;

 private:
  /// The follower may read these in place, so they are held until it has answered for `version`,
  /// even if its link breaks first.
  struct Unanswered {
    Step version = 0;
    std::array<Payload, 3> payloads;
  };

  Context& context_;
  Pairing pairing_;
  LinkId link_ = LinkId::none;
  std::uint64_t attempt_ = 0;
  BufferPool gradients_;
  std::size_t most_unanswered_;
  std::vector<Unanswered> unanswered_;
  std::optional<Step> applied_;
  Instant owed_since_;
  Update update_;
};

}  // namespace holdfast
