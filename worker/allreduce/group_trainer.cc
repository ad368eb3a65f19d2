#include "worker/allreduce/group_trainer.h"

#include <algorithm>

#include "worker/open_pushes.h"

namespace holdfast {
namespace {

/// After a loss the servers may be a step behind the group, or ahead of it. The older version is
/// then computed again, for whoever still needs it.
class GroupTrainer final : public Trainer {
 public:
  GroupTrainer(const Parts& parts, AllReduceStrategy& strategy)
      : parts_(parts), strategy_(strategy) {
    replan();
  }

  void advance() override {
    do {
      if (const auto end = parts_.runner.finished_end(); end && is_computing_) offer(slices_, *end);
      strategy_.advance();
      exchange_norm();
    } while (parts_.runner.is_idle() && (is_computing_ ? conclude() : start()));
  }

  void replan() override { parts_.shards.pull(version_); }

  void push_again() override {
    for (OpenPushes::Entry& entry : open_.entries()) send(entry);
  }

  Step version() const override { return version_; }

 private:
  /// With tables, the gradient's norm is made of the group's part and the servers'.
  void exchange_norm() {
    const Versions* dense = strategy_.versions();
    if (dense == nullptr) return;
    const Progress& newest = dense->newest().progress;
    parts_.shards.pass_on_norm(newest.step, newest.gradient_norm);
    const SquareSum* own = strategy_.norm_part();
    if (own == nullptr) return;
    const std::optional<double> norm = parts_.shards.norm_of(newest.step + 1, *own);
    if (!norm) return;
    parts_.shards.pass_on_norm(newest.step + 1, *norm);
    strategy_.take_norm(*norm);
    strategy_.advance();
  }

  /// Starts the next subtree, if there is one. True if the strategy has been given something to do.
  bool start() {
    take_over_result();
    const Versions* dense = strategy_.versions();
    if (dense == nullptr || !parts_.shards.is_pulled()) return false;
    const std::span<const Weights> answers = parts_.shards.answers();
    const Step newest = dense->newest().progress.step;
    const Step pulled = answers.empty() ? newest : answers.front().progress.step;
    if (pulled > newest) return false;
    if (std::exchange(version_, pulled) != pulled) open_.close_if([](const Push&) { return true; });
    save_at_ = answers.empty() ? 0 : answers[index_of(kLeadShard)].decisions.save_at;

    is_for_group_ = version_ == newest;
    // A step that lacks only its norm goes on even past a new limit, as other members may have.
    const bool is_computed = is_for_group_
                                 ? strategy_.norm_part() != nullptr
                                 : std::ranges::count(answers, version_, &Weights::newest) == 0;
    if (is_computed) {
      parts_.shards.pull(version_ + 1);
      return false;
    }
    const Version* version = is_for_group_ ? &dense->newest() : dense->previous();
    expect(version != nullptr && version->progress.step == version_,
           "servers are within a step of the group");
    if (is_finished(version_, version->progress.epoch, parts_.context.config.job.train) ||
        parts_.plan.limit.is_reached(version_, version->progress.epoch)) {
      return false;
    }
    start_next_subtree(*version, dense->fence());
    return is_for_group_ && strategy_.open_step(save_at_);
  }

  /// Keeps the result of a task that was started in an earlier view.
  void take_over_result() {
    OwnSubtrees& own = strategy_.own_subtrees();
    if (!std::exchange(own.is_computing, false)) return;
    if (Computed* computed = parts_.runner.result()) own.finished.push_back(std::move(*computed));
  }

  void offer_finished_subtrees() {
    OwnSubtrees& own = strategy_.own_subtrees();
    if (std::exchange(own.version, version_) != version_) own.finished.clear();
    if (!open_.entries().empty()) return;
    std::erase_if(own.finished, [&](const Computed& computed) {
      return !std::ranges::includes(held_, computed.slices, {}, &SliceRequest::lane,
                                    [](const SliceReport& slice) { return slice.request.lane; });
    });
    for (Computed computed : own.finished) contribute(computed);
  }

  void start_next_subtree(const Version& version, Fence fence) {
    parts_.plan.lanes.list_requests(version.progress, held_);
    if (keeps_subtrees()) offer_finished_subtrees();
    const auto requests = open_.next_subtree(held_);
    if (requests.empty()) return parts_.shards.pull(version_ + 1);
    slices_.clear();
    for (const SliceRequest& request : requests) slices_.push_back({.request = request});
    parts_.runner.start(requests, version_, {&version.weights, 1},
                        strategy_.has_peers() ? EarlyPieces::taken : EarlyPieces::none, fence);
    is_computing_ = true;
    strategy_.own_subtrees().is_computing = keeps_subtrees();
  }

  /// With tables, subtrees do not outlast a view: rows are pulled and pushed in one view.
  bool keeps_subtrees() const { return parts_.shards.shards() == 0; }

  bool conclude() {
    is_computing_ = false;
    Computed* computed = parts_.runner.result();
    if (computed == nullptr) {
      replan();
      return true;
    }
    OwnSubtrees& own = strategy_.own_subtrees();
    if (std::exchange(own.is_computing, false)) own.finished.push_back(*computed);
    contribute(*computed);
    return true;
  }

  void contribute(Computed& computed) {
    offer(computed.slices, {.gradient = std::move(computed.gradient), .fence = computed.fence});
    OpenPushes::Entry& entry = open_.add(computed, parts_.shards);
    entry.message.version = version_;
    entry.message.save_at = save_at_;
    send(entry);
  }

  void offer(std::span<const SliceReport> slices, GradientEnd gradient) {
    if (is_for_group_) strategy_.reduction().offer(slices, std::move(gradient));
  }

  void send(OpenPushes::Entry& entry) const { entry.send(parts_.plan, parts_.shards); }

  Parts parts_;
  AllReduceStrategy& strategy_;
  Step version_ = 0;
  Step save_at_ = 0;
  /// The group has yet to update `version_`.
  bool is_for_group_ = false;
  bool is_computing_ = false;
  /// What is being computed, as far as it is known beforehand.
  std::vector<SliceReport> slices_;
  /// The pushes for `version_`, without their dense gradients.
  OpenPushes open_;
  std::vector<SliceRequest> held_;
};

}  // namespace

std::unique_ptr<Trainer> make_group_trainer(const Trainer::Parts& parts,
                                            AllReduceStrategy& strategy) {
  return std::make_unique<GroupTrainer>(parts, strategy);
}

}  // namespace holdfast
