#pragma once

#include <algorithm>
#include <utility>

#include "ps/committer.h"
#include "ps/publisher.h"
#include "ps/update_order.h"

namespace holdfast {

/// Times a primary's steps, and writes its report to the master. It only reads the other parts, so
/// training does not depend on it. For the node's thread.
class ShardReporter {
 public:
  /// All five must outlive it.
  ShardReporter(const Context& context, const ShardState& state, const UpdateOrder& order,
                const Committer& committer, const Publisher& publisher);

  /// A push came from a worker that has acted on the plan `revision`.
  void on_push(Revision revision) { pushed_under_ = std::max(pushed_under_, revision); }
  void on_committed();
  /// The time since the last update went on waiting for data, which is no pause and no step.
  void leave_out_wait() { last_commit_ = context_.now(); }

  /// The master should hear of this shard before the next heartbeat.
  void add_news() { has_news_ = true; }
  /// Whether there has been news since the last call.
  bool take_news() { return std::exchange(has_news_, false); }

  /// A master has been sent the report. Until then a long pause is not replaced by a shorter one.
  void on_reported() { is_pause_reported_ = true; }

  /// Fills in all but `shard`, `damage` and `waits_for_norm`. The progress is that of the published
  /// version.
  void describe(ShardReport& report) const;

 private:
  const Context& context_;
  const ShardState& state_;
  const UpdateOrder& order_;
  const Committer& committer_;
  const Publisher& publisher_;

  bool has_news_ = true;
  bool is_pause_reported_ = true;
  Revision pushed_under_ = Revision::none;
  Instant last_commit_;
  Duration last_step_time_{};
  // As in ShardReport.
  Revision trained_under_ = Revision::none;
  Duration paused_for_{};
  Duration step_time_{};
};

}  // namespace holdfast
