#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>

#include "core/params/clipping.h"
#include "ps/block_decoder.h"
#include "ps/replicator.h"
#include "ps/saver.h"
#include "ps/update_order.h"

namespace holdfast {

/// Makes a primary's versions: it checks each update, clips it, applies it to the state, and has
/// the version saved if it is due for a checkpoint. On the lead shard it also chooses that version.
///
/// For the node's thread. An update that would spoil the model is not applied, and `failure` then
/// says why the job cannot go on.
class Committer {
 public:
  /// `context`, `state` and `threads` must outlive it. `on_written` is the Saver's `on_progress`.
  Committer(Context& context, ShardId shard, ShardState& state, const ThreadPool& threads,
            std::function<void()> on_written);

  void set_limit(const Limit& limit) { limit_ = limit; }
  /// Whether training stands still at the newest version: for good, or until the limit is raised.
  bool is_over() const;

  /// Keeps the master's order. If it names the newest version exactly, that is saved at once.
  void order_save(const SaveOrder& order, View view);
  /// Takes note of the version that the lead shard has chosen to save, as a push carries it.
  void save_at(Step version) { save_at_ = std::max(save_at_, version); }

  /// False after a failure, while a checkpoint has to catch up, and during a provided update.
  bool can_commit() const {
    return failure_.empty() && !saver_.is_behind() && state_.versions.unfinished() == nullptr;
  }
  /// The shard's part of the squared norm of the update's gradient. Nothing, on every shard alike,
  /// if the update needs no norm.
  std::optional<SquareSum> measure(const ReadyUpdate& update) const;
  /// Makes the next version from an update that has its `gradient_norm`, and sends the update
  /// through `replicator` unless that is null. False, with the state unchanged, if the update fails
  /// the job.
  [[nodiscard]] bool commit(const ReadyUpdate& update, Replicator* replicator, View view);
  /// Ends a `commit` that a provided optimizer had yet to finish. After a `failure` the state is
  /// garbage, and stays unfinished.
  void finish_provided(const std::optional<std::string>& failure, Fence done, View view);
  /// Empty unless an update or a checkpoint has failed the job.
  const std::string& failure() const { return failure_.empty() ? saver_.failure() : failure_; }

  Saver& saver() { return saver_; }
  const Saver& saver() const { return saver_; }

 private:
  // Each check sets `failure_` if it fails.
  bool check_damage(std::span<const SliceReport> slices);
  bool check_loss(std::span<const SliceReport> slices);
  bool check_norm(double norm);
  void choose_checkpoint();
  void update_dense(const ReadyUpdate& update, const Progress& next, double weight,
                    Replicator* replicator);

  const Job& job_;
  const ParameterLayout& layout_;
  bool is_lead_;
  ShardState& state_;
  const ThreadPool& threads_;
  GradientCoding coding_;
  BlockDecoder decoder_;
  Clipping clipping_;
  Limit limit_;
  Saver saver_;
  SaveOrder save_order_;
  Step save_at_ = 0;
  std::string failure_;
  bool is_checkpoint_ = false;
};

}  // namespace holdfast
