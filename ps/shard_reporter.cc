#include "ps/shard_reporter.h"

namespace holdfast {

ShardReporter::ShardReporter(const Context& context, const ShardState& state,
                             const UpdateOrder& order, const Committer& committer,
                             const Publisher& publisher)
    : context_(context),
      state_(state),
      order_(order),
      committer_(committer),
      publisher_(publisher),
      last_commit_(context.now()) {}

void ShardReporter::on_committed() {
  const Instant now = context_.now();
  const Duration took = now - std::exchange(last_commit_, now);
  if (pushed_under_ > trained_under_) {
    trained_under_ = pushed_under_;
    paused_for_ = std::exchange(is_pause_reported_, false) ? took : std::max(paused_for_, took);
    has_news_ = true;
  }
  step_time_ = last_step_time_ > Duration{} ? std::min(took, last_step_time_) : took;
  last_step_time_ = took;
}

void ShardReporter::describe(ShardReport& report) const {
  const bool is_published = publisher_.published() == state_.step();
  report.progress = is_published ? state_.progress() : state_.versions.previous()->progress;
  report.failure = committer_.failure();
  report.trained_under = trained_under_;
  report.paused_for = paused_for_;
  report.step_time = step_time_;
  report.backed_by = publisher_.backed_by();
  report.follower_late_for = publisher_.follower_late_for();
  report.waits_for_disk = committer_.saver().is_behind();
  report.save = committer_.saver().status();
  report.table_bytes = state_.table_bytes();
  report.rows = 0;
  for (const RowTable& table : state_.tables) report.rows += table.rows();

  // No worker is to blame while the shard waits for its follower or its optimizer, or training
  // stands still.
  report.late_lane.reset();
  if (!is_published || state_.versions.unfinished() != nullptr || committer_.is_over()) return;
  const LateLane late = order_.late_lane();
  report.late_lane = late.lane;
  report.late_for = late.late_for;
}

}  // namespace holdfast
