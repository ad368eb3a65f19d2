#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ps/committer.h"
#include "ps/publisher.h"
#include "ps/pull_responder.h"
#include "ps/row_responder.h"
#include "ps/shard_reporter.h"
#include "ps/update_order.h"

namespace holdfast {

/// The copy of a shard that takes pushes, makes versions and answers pulls. It owns the shard's
/// state, ignores messages of other views, and connects the parts that do the work:
///
///   UpdateOrder    which pushes make the next update
///   Committer      checks, clips and applies the update, and starts checkpoints
///   Publisher      replicates, and says when workers may be shown the new version
///   PullResponder  shows it to them
///   ShardReporter  tells the master
///
/// For the node's thread.
class Primary {
 public:
  /// `context` and `threads` must outlive it. `on_written` is called when a part of a checkpoint
  /// has been written, after which `resume` may find something to do. Call `adopt` next.
  Primary(Context& context, ShardId shard, std::unique_ptr<ShardState> state,
          const MakeUpdateOrder& make_order, const ThreadPool& threads,
          std::function<void()> on_written);

  /// A new view drops the pushes that are waiting, since workers are free to reuse their memory.
  void adopt(const Plan& plan);
  void order_save(const SaveOrder& order) { committer_.order_save(order, view_); }

  void push(LinkId link, const Push& push, Pieces gradient, const Payload& rows);
  /// Makes the updates that waited for a checkpoint, if that has caught up or is stuck.
  void resume();
  /// Nothing if the pull must wait for its view or its version; otherwise as PullResponder::answer.
  std::optional<Payload> answer(LinkId link, const Pull& pull);
  /// These two take the link's own responder. A patch goes before the answer to its pull.
  void answer(LinkId link, const PullRows& pull, const Payload& ids, RowResponder& rows);
  void patch_rows(LinkId link, const Pull& pull, RowResponder& rows);

  /// The shard's part of the squared norm, while its next update waits for the whole gradient's
  /// norm and otherwise null. A shard that holds all of the model never waits.
  const SquareSum* norm_part() const {
    return update_ && !update_->gradient_norm ? &squares_ : nullptr;
  }
  /// Sends that part to a pull that waits for the same update. False if there is none to send.
  bool ask_for_norm(LinkId link, const Pull& pull);
  void take_norm(const Norm& norm);

  /// As Committer::finish_provided, once `versions().unfinished()` has been done.
  void finish_provided(const std::optional<std::string>& failure, Fence done);
  /// Empty unless the shard has failed the job.
  const std::string& failure() const { return committer_.failure(); }

  /// False if the pairing is not, or not yet, this shard's.
  bool follow(LinkId link, const Follow& request);
  /// Does nothing unless `link` leads to this shard's follower.
  void applied(LinkId link, const Applied& answer);

  /// Only the destructor may follow.
  std::unique_ptr<ShardState> release_state() { return std::move(state_); }

  const Versions& versions() const { return state_->versions; }
  /// As Versions::write_state, for a copy that is still being given its values.
  void write_state(const StatePiece& part, std::span<const std::span<const float>> runs) {
    state_->versions.write_state(part, runs);
  }
  Step published() const { return publisher_.published(); }
  std::uint64_t table_bytes() const { return state_->table_bytes(); }
  void describe(ShardReport& report) const;
  /// Whether the master should hear of this shard before the next heartbeat.
  bool take_news();
  void on_reported() { reporter_.on_reported(); }

 private:
  void commit_what_is_ready();
  /// False if no update can be made now.
  bool commit_next();
  /// Fills `update_` if the order has one, and measures it if it lacks its norm.
  void take_update();

  Context& context_;
  const ThreadPool& threads_;
  ShardId shard_;
  View view_ = View::none;
  bool is_only_shard_ = true;
  std::unique_ptr<ShardState> state_;
  /// The length of a pushed gradient.
  std::size_t coded_floats_;
  /// A member so that a step allocates nothing.
  TableSums pushed_rows_;

  std::unique_ptr<UpdateOrder> order_;
  /// What the order has given, until it is committed.
  std::optional<ReadyUpdate> update_;
  SquareSum squares_;
  Committer committer_;
  Publisher publisher_;
  PullResponder responder_;
  ShardReporter reporter_;
};

}  // namespace holdfast
