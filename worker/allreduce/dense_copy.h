#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "collectives/exchange.h"
#include "ps/primary.h"
#include "worker/slice_runner.h"

namespace holdfast {

/// An all-reduce worker's copy of all dense parameters, with their optimizer state, in the memory
/// of its VectorMath. It is the primary of a shard that only this process pushes to, so it updates,
/// fails, saves and reports as servers do. For the node's thread; it must outlive the runtime's
/// tasks.
class DenseCopy {
 public:
  /// Makes its buffers in the background, once: that takes seconds for a large model, and a group
  /// must not wait for it. `context` and `plan` must outlive it. `on_change` is called when a
  /// background task has ended.
  DenseCopy(Context& context, const Plan& plan, std::shared_ptr<VectorMath> math,
            std::function<void()> on_change);

  /// A provided optimizer runs on `runner`, which must outlive the copy's updates.
  void use_runner(SliceRunner& runner) { runner_ = &runner; }

  /// Drops its version, and loads `origin` in the background if there is one.
  void forget(std::optional<Step> origin);
  bool has_buffers() const { return sum_ != nullptr; }
  /// Whether it is loading, or a provided optimizer is at work.
  bool is_busy() const { return is_busy_; }
  /// Null until it has a version, or the first piece of one.
  Primary* primary() { return primary_ ? &*primary_ : nullptr; }
  /// Whether it has every piece of a version.
  bool is_complete() const { return is_complete_; }
  /// Why the checkpoint `origin` could not be loaded. Empty once a version comes from elsewhere.
  const std::string& damage() const { return damage_; }
  /// The buffer for a step's summed gradient.
  const std::shared_ptr<Buffer>& sum() const { return sum_; }

  /// The number of pieces in which the state is sent to a worker that lacks it.
  std::size_t pieces() const { return pieces_.size(); }
  /// A copy of one piece of the newest version.
  std::vector<ExchangeBlock> copy_piece(std::size_t piece);
  /// Takes a result of another worker's `copy_piece`. Pieces must come in order. Updates may come
  /// in between: whatever they write to a piece that is still to come is overwritten.
  void take_piece(std::size_t piece, std::span<const ExchangeBlock> blocks);

  /// Makes the next version from the `terms` of an AllReduce, and saves it if it is `save_at`.
  /// It may go on in the background, or wait for the gradient's norm.
  void update(std::span<const ExchangeBlock> terms, Step save_at);
  /// As Primary::norm_part. The terms must stay as they are while it is not null.
  const SquareSum* norm_part() const { return primary_ ? primary_->norm_part() : nullptr; }
  /// Goes on with the update that waits for `norm`, if one does.
  void take_norm(double norm);
  /// Whether the last `update` has made its version. One that has ended without has failed the job.
  bool has_updated() const { return primary_ && primary_->published() > push_.version; }
  /// Answers a pull from the master, which reads the weights in place while it exports them.
  void lend(LinkId link, const Pull& pull);

 private:
  struct Loaded;

  void load();
  void make_primary(std::unique_ptr<ShardState> state);
  void run_provided_optimizer();

  Context& context_;
  const Plan& plan_;
  std::shared_ptr<VectorMath> math_;
  std::function<void()> on_change_;
  SliceRunner* runner_ = nullptr;
  std::vector<StatePiece> pieces_;

  bool is_busy_ = false;
  /// The checkpoint to load, and whether `forget` was called since the task under way began.
  std::optional<Step> origin_;
  bool is_task_outdated_ = false;

  /// The buffers, while they hold no version and no task has them.
  std::unique_ptr<ShardState> unused_state_;
  /// All workers update at once, so there is no idle core for more threads.
  ThreadPool one_thread_;
  std::optional<Primary> primary_;
  bool is_complete_ = false;
  std::string damage_;
  std::shared_ptr<Buffer> sum_;
  ElasticPool piece_buffers_;
  /// Weights that the master has pulled. Holding them keeps them from being written again, even if
  /// the job goes back to a checkpoint.
  std::set<std::shared_ptr<const Buffer>> lent_;
  /// The master's last pull, if it came while the weights were being written.
  std::optional<std::pair<LinkId, Pull>> waiting_pull_;
  Push push_;
};

}  // namespace holdfast
