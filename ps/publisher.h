#pragma once

#include <optional>

#include "ps/replicator.h"

namespace holdfast {

/// Decides which of a primary's versions workers may be shown, and owns the Replicator of its
/// current pairing.
///
/// Once a follower has caught up, no version is published that it lacks. So it can be promoted at
/// any time, and a replaced primary can show nothing new. For the node's thread.
class Publisher {
 public:
  /// `context` and `state` must outlive it. The state's newest version counts as published.
  Publisher(Context& context, const ShardState& state)
      : context_(context), state_(state), published_(state.step()) {}

  /// Starts a new Replicator if the pairing has changed, or ends it if there is no follower.
  void adopt(const ShardPlacement& place);
  /// Null while no follower is appointed.
  Replicator* replicator() { return replicator_ ? &*replicator_ : nullptr; }
  /// Whether the follower must answer before another version is made.
  bool waits_for_follower() const { return replicator_ && replicator_->is_full(); }

  /// Publishes the newest version that may be. False if that one was published already.
  bool publish();
  Step published() const { return published_; }

  /// The pairing whose follower has the published version and could take over, or none.
  Pairing backed_by() const;
  /// How long the follower has owed an answer.
  Duration follower_late_for() const { return replicator_ ? replicator_->late_for() : Duration{}; }

 private:
  std::optional<Step> follower_version() const;

  Context& context_;
  const ShardState& state_;
  Step published_;
  std::optional<Replicator> replicator_;
};

}  // namespace holdfast
