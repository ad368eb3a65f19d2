#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "core/params/tree.h"
#include "ps/replicator.h"
#include "ps/saver.h"
#include "ps/shard_state.h"

namespace holdfast {

/// The copy of a shard that takes pushes, makes versions and answers pulls.
///
/// A version is first committed and then published: shown to workers, once the follower has it too.
/// Workers push for a version only when every shard has published it, so shards are never more than
/// one version apart in sync mode, and two readable versions are enough.
class Primary {
 public:
  /// `on_written` is called when a write has ended, and `resume` may find something to do.
  /// `threads` must outlive it.
  Primary(Context& context, ShardId shard, std::unique_ptr<ShardState> state,
          const ThreadPool& threads, std::function<void()> on_written);

  /// A new view drops the pushes that are waiting, since workers are free to reuse their memory.
  void adopt(const Plan& plan);
  void order_save(const SaveOrder& order);

  void push(LinkId link, const Push& push, Pieces gradient, const Payload& rows);
  /// Makes the updates that were waiting for a checkpoint to catch up, if they need not any more.
  void resume();
  /// Answers the pull if it can be, and returns the weights that it lent, if any.
  std::optional<Payload> answer(LinkId link, const Pull& pull);
  /// `pool` is the link's own, since the worker reads the rows in place until it asks again.
  void answer(LinkId link, const PullRows& pull, const Payload& ids, ElasticPool& pool);

  /// False if the pairing is not, or not yet, this shard's.
  bool follow(LinkId link, const Follow& request);
  void applied(LinkId link, const Applied& answer);

  /// Gives up the state. Nothing but the destructor may follow.
  std::unique_ptr<ShardState> resign() { return std::move(state_); }

  const Versions& versions() const { return state_->versions; }
  /// As Versions::write_state, for a copy that is still being given its values.
  void write_state(FloatRange part, std::span<const std::span<const float>> runs) {
    state_->versions.write_state(part, runs);
  }
  Step published() const { return published_; }
  std::uint64_t table_bytes() const { return state_->table_bytes(); }
  void describe(ShardReport& report) const;
  /// Whether the master should hear of this shard before the next heartbeat.
  bool take_news();

 private:
  struct Pusher {
    LinkId link = LinkId::none;
    std::uint64_t serial = 0;
  };

  /// An async push that waits for its turn.
  struct Queued {
    Pusher pusher;
    SliceReport slice;
    Step version = 0;
    Step ordered_as = 0;
    Pieces gradient;
    TableSums rows;
  };

  bool is_lead() const { return shard_ == kLeadShard; }
  const Progress& progress() const { return state_->versions.newest().progress; }
  /// For good, or until a plan raises the limit.
  bool is_over() const;

  void queue(LinkId link, const Push& push, Pieces gradient);
  void commit_what_is_ready();
  bool commit_whole_tree();
  bool commit_first_queued();
  bool commit_next_in_order();
  void commit_alone(const Queued& update);
  template <class Gradient>
  void commit(std::span<const SliceReport> slices, const Gradient& gradient, const TableSums& rows);
  std::span<const float> decode(std::span<const float> coded, std::size_t thread);
  bool may_commit(std::span<const SliceReport> slices);
  bool damage_is_bearable(std::span<const SliceReport> slices);
  bool loss_is_finite(std::span<const SliceReport> slices);
  void decide(std::span<const SliceReport> slices);
  void publish();
  void fill_answer(const Progress& progress, const Decisions& decisions, const HeldLanes& lanes);
  void find_late_lane(ShardReport& report) const;

  Context& context_;
  const TrainSpec& train_;
  const ThreadPool& threads_;
  ShardId shard_;
  std::unique_ptr<ShardState> state_;
  View view_ = View::none;
  Limit limit_;
  Step published_;

  GradientCoding coding_;
  GradientTree tree_;
  std::vector<Queued> queued_;
  /// The async worker whose update is committed and not yet published.
  std::optional<Pusher> owed_reply_;

  std::optional<Replicator> replicator_;
  Saver saver_;
  SaveOrder order_;
  Step save_at_ = 0;

  std::string failure_;
  bool has_news_ = true;
  Revision pushed_under_ = Revision::none;
  Revision trained_under_ = Revision::none;
  Duration paused_for_{};
  Instant last_commit_;
  Duration step_time_{};
  Duration last_step_time_{};
  /// Since when the wait for workers counts, and in async mode since when for each lane.
  Instant waiting_since_;
  std::vector<Instant> lane_heard_;

  // Kept for their memory.
  std::array<std::vector<float>, ThreadPool::kMostThreads> blocks_;
  Progress next_;
  Weights answer_;
  /// The version whose totals `answer_` has.
  std::optional<Step> answered_for_;
  TableSums pushed_rows_;
  std::vector<std::vector<RowId>> asked_ids_;
};

}  // namespace holdfast
