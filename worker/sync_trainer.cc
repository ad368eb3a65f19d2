#include <algorithm>

#include "worker/host_team.h"
#include "worker/trainer.h"

namespace holdfast {
namespace {

constexpr Duration kShortestTeamTimeout = std::chrono::milliseconds(100);

/// Pulls version t from every shard, pushes the largest subtrees of the lanes that it holds, and
/// pulls t + 1. When it is given a lost worker's lanes it pulls t again, which shards that have
/// moved on still keep.
///
/// In a team it holds its push back, and the first member pushes the team's sum. If the team ends,
/// or the step takes unusually long, it pushes after all: servers drop whatever is covered twice,
/// and the one who is really late is the one that they wait for.
class SyncTrainer final : public Trainer {
 public:
  explicit SyncTrainer(const Parts& parts) : parts_(parts) { replan(); }

  void advance() override {
    if (parts_.team != nullptr) watch_team();
    if (!parts_.runner.is_idle()) return;
    if (std::exchange(is_computing_, false)) {
      Computed* computed = parts_.runner.result();
      computed != nullptr ? push(*computed) : replan();
    }
    if (!parts_.shards.is_pulled()) return;

    const std::span<const Weights> answers = parts_.shards.answers();
    const Weights& lead = answers[index_of(kLeadShard)];
    if (lead.progress.step != version_) {
      version_ = lead.progress.step;
      open_.close_if([](const Push&) { return true; });
      held_.reset();
      if (const auto since = std::exchange(waiting_since_, std::nullopt)) {
        waits_ = {waits_.back(), parts_.context.now() - *since};
      }
    }
    save_at_ = lead.decisions.save_at;
    if (is_finished(version_, lead.progress.epoch, parts_.context.config.job.train)) return;
    if (parts_.plan.limit.is_reached(version_, lead.progress.epoch)) return;
    const bool is_needed = std::ranges::count(answers, version_, &Weights::newest) > 0;
    if (!is_needed || !start_next_subtree(lead.requests)) parts_.shards.pull(version_ + 1);
  }

  void replan() override {
    if (!parts_.plan.lanes.own.empty()) {
      parts_.shards.pull(version_);
    } else {
      parts_.shards.release();
    }
  }

  void push_again() override {
    for (OpenPushes::Entry& entry : open_.entries()) send(entry);
    held_.reset();
  }

  void on_push_reply(const PushReply& /*verdict*/) override {}
  Step version() const override { return version_; }

 private:
  /// A push that is left to a team.
  struct Held {
    TeamId team = TeamId::none;
    /// Its place among the open ones.
    std::size_t entry = 0;
  };

  bool start_next_subtree(std::span<const SliceRequest> held) {
    const auto requests = open_.next_subtree(held);
    if (requests.empty()) return false;
    const bool is_for_team = parts_.team != nullptr && parts_.team->expects(requests);
    computing_for_ = is_for_team ? parts_.team->ready() : TeamId::none;
    parts_.runner.start(requests, version_, parts_.shards.weights(),
                        is_for_team ? EarlyPieces::taken : EarlyPieces::pushed);
    is_computing_ = true;
    slices_.clear();
    for (const SliceRequest& request : requests) slices_.push_back({.request = request});
    return true;
  }

  // Even if the lanes have gone to another worker meanwhile: the first copy to arrive counts.
  void push(Computed& computed) {
    OpenPushes::Entry& entry = open_.add(computed, parts_.shards);
    entry.message.version = version_;
    entry.message.save_at = save_at_;
    const TeamId team = std::exchange(computing_for_, TeamId::none);
    if (team == TeamId::none || team != parts_.team->ready()) return send(entry);
    held_ = {.team = team, .entry = open_.entries().size() - 1};
    waiting_since_ = parts_.context.now();
    parts_.team->offer({version_, entry.message.slices, {.gradient = entry.gradient.dense}});
    push_sum_of_team();
  }

  void push_sum_of_team() {
    std::optional<HostTeam::Part> sum = parts_.team->take_sum();
    if (!sum || sum->version != version_) return;
    if (sum->end.offset > 0) return parts_.shards.push_ahead(sum->end.gradient, sum->end.offset);
    Computed computed{.slices = std::move(sum->slices), .gradient = std::move(sum->end.gradient)};
    OpenPushes::Entry& entry = open_.add(computed, parts_.shards);
    entry.message.version = version_;
    entry.message.save_at = save_at_;
    held_.reset();
    send(entry);
  }

  void watch_team() {
    if (const auto end = parts_.runner.finished_end();
        end && computing_for_ != TeamId::none && computing_for_ == parts_.team->ready()) {
      parts_.team->offer({version_, slices_, *end});
    }
    parts_.team->advance();
    push_sum_of_team();
    if (!held_ || !waiting_since_) return;
    // The shorter of two waits, since one may have held a pause.
    const Duration timeout = kShortestTeamTimeout + (2 * std::ranges::min(waits_));
    if (held_->team == parts_.team->ready()) {
      if (parts_.context.now() - *waiting_since_ < timeout) return;
      parts_.context.log("pushes alone, since its team keeps it waiting");
    }
    send(open_.entries()[held_->entry]);
    held_.reset();
  }

  void send(OpenPushes::Entry& entry) const { entry.send(parts_.plan, parts_.shards); }

  Parts parts_;
  Step version_ = 0;
  Step save_at_ = 0;
  bool is_computing_ = false;
  /// All for `version_`.
  OpenPushes open_;
  TeamId computing_for_ = TeamId::none;
  /// What is being computed, as far as it is known beforehand.
  std::vector<SliceReport> slices_;
  std::optional<Held> held_;
  std::optional<Instant> waiting_since_;
  /// From giving the team a gradient until the next version, the last two times.
  std::array<Duration, 2> waits_{};
};

}  // namespace

std::span<const SliceRequest> OpenPushes::next_subtree(std::span<const SliceRequest> held) {
  if (held.empty()) return {};
  const Subtree root{.count = held.front().lanes};
  is_pushed_.assign(root.count, false);
  for (const Entry& entry : entries()) {
    for (const SliceReport& slice : entry.message.slices) {
      is_pushed_[index_of(slice.request.lane)] = true;
    }
  }
  const auto is_left = [&](const SliceRequest& slice) { return !is_pushed_[index_of(slice.lane)]; };
  const std::span<const SliceRequest> rest(std::ranges::find_if(held, is_left), held.end());
  if (rest.empty()) return {};
  Subtree run{.first = static_cast<std::uint32_t>(rest.front().lane)};
  while (run.count < rest.size() && rest[run.count].lane == lane_at(run.end()) &&
         is_left(rest[run.count])) {
    ++run.count;
  }
  return rest.first(first_subtree(root, run).count);
}

std::unique_ptr<Trainer> make_sync_trainer(const Trainer::Parts& parts) {
  return std::make_unique<SyncTrainer>(parts);
}

}  // namespace holdfast
