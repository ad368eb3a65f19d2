#include <algorithm>

#include "worker/trainer.h"

namespace holdfast {
namespace {

/// Pulls version t from every shard, pushes the largest subtrees of the lanes that it holds, and
/// pulls t + 1. When it is given a lost worker's lanes it pulls t again, which shards that have
/// moved on still keep.
class SyncTrainer final : public Trainer {
 public:
  explicit SyncTrainer(const Parts& parts) : parts_(parts) { replan(); }

  void advance() override {
    if (!parts_.engine.is_idle()) return;
    if (std::exchange(is_computing_, false)) {
      Computed* computed = parts_.engine.result();
      computed != nullptr ? push(*computed) : replan();
    }
    if (!parts_.shards.is_pulled()) return;

    const std::span<const Weights> answers = parts_.shards.answers();
    const Weights& lead = answers[index_of(kLeadShard)];
    if (lead.progress.step != version_) {
      version_ = lead.progress.step;
      open_.close_if([](const Push&) { return true; });
    }
    save_at_ = lead.decisions.save_at;
    if (is_finished(version_, lead.progress.epoch, parts_.context.charter.job.train)) return;
    if (!parts_.plan.allows_update_of(version_)) return;
    const bool is_needed = std::ranges::count(answers, version_, &Weights::newest) > 0;
    if (!is_needed || !start_next_subtree(lead.progress)) parts_.shards.pull(version_ + 1);
  }

  void replan() override {
    if (std::ranges::count(parts_.plan.lane_owners, parts_.context.charter.self()) > 0) {
      parts_.shards.pull(version_);
    } else {
      parts_.shards.release();
    }
  }

  void push_again() override {
    for (OpenPushes::Entry& entry : open_.entries()) send(entry);
  }

  void on_verdict(const Verdict& /*verdict*/) override {}
  Step version() const override { return version_; }

 private:
  bool start_next_subtree(const Progress& progress) {
    const auto requests = open_.next_subtree(progress, parts_.plan, parts_.context.charter.self());
    if (requests.empty()) return false;
    parts_.engine.start(requests, version_, parts_.shards.weights());
    is_computing_ = true;
    return true;
  }

  // Even if the lanes have gone to another worker meanwhile: the first copy to arrive counts.
  void push(Computed& computed) {
    OpenPushes::Entry& entry = open_.add(computed, parts_.shards);
    entry.message.version = version_;
    entry.message.save_at = save_at_;
    send(entry);
  }

  void send(OpenPushes::Entry& entry) const {
    entry.message.revision = parts_.plan.revision;
    for (std::size_t shard = 0; shard < parts_.shards.shards(); ++shard) {
      parts_.shards.push(shard_at(shard), entry.message, entry.gradient);
    }
  }

  Parts parts_;
  Step version_ = 0;
  Step save_at_ = 0;
  bool is_computing_ = false;
  /// All for `version_`.
  OpenPushes open_;
};

}  // namespace

std::span<const SliceRequest> OpenPushes::next_subtree(const Progress& progress, const Plan& plan,
                                                       Incarnation worker) {
  is_pushed_.assign(progress.cursors.size(), false);
  for (const Entry& entry : entries()) {
    for (const SliceReport& slice : entry.message.slices) {
      is_pushed_[index_of(slice.request.lane)] = true;
    }
  }
  const Subtree root{.count = static_cast<std::uint32_t>(progress.cursors.size())};
  const auto is_left = [&](LaneId lane) {
    return plan.owner_of(lane) == worker && !is_pushed_[index_of(lane)];
  };
  const Subtree subtree = find_subtree(root, is_left).value_or(Subtree{});
  requests_.clear();
  for (std::size_t lane = subtree.first; lane < subtree.end(); ++lane) {
    requests_.push_back(next_request(progress, lane_at(lane), Mode::sync));
  }
  return requests_;
}

std::unique_ptr<Trainer> make_sync_trainer(const Trainer::Parts& parts) {
  return std::make_unique<SyncTrainer>(parts);
}

}  // namespace holdfast
