#pragma once

#include <vector>

#include "fault/membership.h"

namespace holdfast {

/// What the primaries of one placement last said, taken together. It points into the membership,
/// so it is made afresh for each decision.
struct Overview {
  /// `early_end` is where early stopping ends training, if it has decided to.
  Overview(const Plan& plan, const Membership& membership, const TrainSpec& train,
           const Limit& early_end);

  Timeline timeline = Timeline::none;
  /// By shard; null for a primary that is lost, or has not reported in this view. If there is a
  /// group, it is the last.
  std::vector<const ShardReport*> shards;
  /// Every shard is loaded. `last` and the flags below mean something only then.
  bool is_whole = false;
  /// The shard that is furthest behind; of equals, the one that has waited longest for a worker.
  const ShardReport* last = nullptr;
  /// Every shard has the same version.
  bool has_one_version = false;
  bool is_finished = false;
  /// Every shard has reached the plan's limit.
  bool is_at_limit = false;
  /// Every shard has made an update under this plan, or a later one.
  Revision trained_under = Revision::none;

  /// The newest version that a primary or a worker of this view has reported, whole or not.
  Step reached = 0;

  Step step() const { return last->progress->step; }
  const ShardReport& lead() const { return *shards.front(); }
};

}  // namespace holdfast
