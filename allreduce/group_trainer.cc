#include "allreduce/group_trainer.h"

#include <algorithm>

namespace holdfast {
namespace {

/// After a loss the servers may be a step behind the group, or ahead of it. The older version is
/// then computed again, for whoever still needs it.
class GroupTrainer final : public Trainer {
 public:
  GroupTrainer(const Parts& parts, AllReduceSeat& seat) : parts_(parts), seat_(seat) { replan(); }

  void advance() override {
    do {
      if (const auto end = parts_.engine.finished_end(); end && is_computing_) offer(slices_, *end);
      seat_.advance();
    } while (parts_.engine.is_idle() && (is_computing_ ? conclude() : start()));
  }

  void replan() override { parts_.shards.pull(version_); }

  void push_again() override {
    for (OpenPushes::Entry& entry : open_.entries()) send(entry);
  }

  void on_verdict(const Verdict& /*verdict*/) override {}
  Step version() const override { return version_; }

 private:
  /// True if the seat has been given something to do.
  bool start() {
    const Versions* dense = seat_.versions();
    if (dense == nullptr || !parts_.shards.is_pulled()) return false;
    const std::span<const Weights> answers = parts_.shards.answers();
    const Step newest = dense->newest().progress.step;
    const Step pulled = answers.empty() ? newest : answers.front().progress.step;
    if (pulled > newest) return false;
    if (std::exchange(version_, pulled) != pulled) open_.close_if([](const Push&) { return true; });
    save_at_ = answers.empty() ? 0 : answers[index_of(kLeadShard)].decisions.save_at;

    is_for_group_ = version_ == newest;
    if (!is_for_group_ && std::ranges::count(answers, version_, &Weights::newest) == 0) {
      parts_.shards.pull(version_ + 1);
      return false;
    }
    const Version* version = is_for_group_ ? &dense->newest() : dense->previous();
    expect(version != nullptr && version->progress.step == version_,
           "servers are within a step of the group");
    if (is_finished(version_, version->progress.epoch, parts_.context.charter.job.train) ||
        !parts_.plan.allows_update_of(version_)) {
      return false;
    }
    start_next_subtree(*version);
    return is_for_group_ && seat_.open_step(save_at_);
  }

  void start_next_subtree(const Version& version) {
    parts_.plan.lanes.list_requests(version.progress, Mode::sync, held_);
    const auto requests = open_.next_subtree(held_);
    if (requests.empty()) return parts_.shards.pull(version_ + 1);
    slices_.clear();
    for (const SliceRequest& request : requests) slices_.push_back({.request = request});
    parts_.engine.start(requests, version_, {&version.weights, 1});
    is_computing_ = true;
  }

  bool conclude() {
    is_computing_ = false;
    Computed* computed = parts_.engine.result();
    if (computed == nullptr) {
      replan();
      return true;
    }
    offer(computed->slices, {.gradient = std::move(computed->gradient)});
    OpenPushes::Entry& entry = open_.add(*computed, parts_.shards);
    entry.message.version = version_;
    entry.message.save_at = save_at_;
    send(entry);
    return true;
  }

  void offer(std::span<const SliceReport> slices, GradientEnd gradient) {
    if (is_for_group_) seat_.reduction().offer(slices, std::move(gradient));
  }

  void send(OpenPushes::Entry& entry) const { entry.send(parts_.plan, parts_.shards); }

  Parts parts_;
  AllReduceSeat& seat_;
  Step version_ = 0;
  Step save_at_ = 0;
  /// The group has yet to update `version_`.
  bool is_for_group_ = false;
  bool is_computing_ = false;
  /// What is being computed, as far as it is known beforehand.
  std::vector<SliceReport> slices_;
  /// All for `version_`, and without their dense gradients.
  OpenPushes open_;
  std::vector<SliceRequest> held_;
};

}  // namespace

std::unique_ptr<Trainer> make_group_trainer(const Trainer::Parts& parts, AllReduceSeat& seat) {
  return std::make_unique<GroupTrainer>(parts, seat);
}

}  // namespace holdfast
