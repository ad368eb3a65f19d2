#include <algorithm>

#include "worker/host_team.h"
#include "worker/open_pushes.h"
#include "worker/strategy.h"

namespace holdfast {
namespace {

constexpr Duration kShortestTeamTimeout = std::chrono::milliseconds(100);

/// Pulls version t from every shard, pushes the largest subtrees of the lanes that it holds, and
/// pulls t + 1. When it is given a lost worker's lanes it pulls t again, which shards that have
/// moved on still keep. While it waits for t + 1 it adds up the shards' parts of the gradient's
/// norm, if they send any.
///
/// In a team it defers its push, and the first member pushes the team's sum. If the team ends, or
/// the step takes unusually long, it pushes after all: servers drop whatever is covered twice, and
/// so wait only for the worker that is really late.
class SyncTrainer final : public Trainer {
 public:
  /// `team` is null unless the worker can be in one.
  SyncTrainer(const Parts& parts, HostTeam* team) : parts_(parts), team_(team) { replan(); }

  void advance() override {
    if (team_ != nullptr) watch_team();
    if (const std::optional<double> norm = parts_.shards.norm_of(version_ + 1)) {
      parts_.shards.pass_on_norm(version_ + 1, *norm);
    }
    parts_.runner.pull_ahead(parts_.shards);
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
      deferred_.reset();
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
    deferred_.reset();
  }

  Step version() const override { return version_; }

 private:
  /// A push that is left to a team.
  struct DeferredPush {
    TeamId team = TeamId::none;
    /// The push's index in `open_`.
    std::size_t entry = 0;
  };

  bool start_next_subtree(std::span<const SliceRequest> held) {
    const auto requests = open_.next_subtree(held);
    if (requests.empty()) return false;
    const bool is_for_team = team_ != nullptr && team_->expects(requests);
    computing_for_ = is_for_team ? team_->ready() : TeamId::none;
    parts_.runner.start(requests, version_, parts_.shards.weights(),
                        is_for_team ? EarlyPieces::taken : EarlyPieces::pushed);
    is_computing_ = true;
    slices_.clear();
    for (const SliceRequest& request : requests) slices_.push_back({.request = request});
    parts_.runner.exchange(parts_.shards);
    parts_.runner.pull_ahead(parts_.shards);
    return true;
  }

  // Pushes even if the lanes have gone to another worker meanwhile: the first copy to arrive
  // counts.
  void push(Computed& computed) {
    OpenPushes::Entry& entry = open_.add(computed, parts_.shards);
    entry.message.version = version_;
    entry.message.save_at = save_at_;
    const TeamId team = std::exchange(computing_for_, TeamId::none);
    if (team == TeamId::none || team != team_->ready()) return send(entry);
    deferred_ = {.team = team, .entry = open_.entries().size() - 1};
    waiting_since_ = parts_.context.now();
    team_->offer({version_, entry.message.slices, {.gradient = entry.gradient.dense}});
    push_sum_of_team();
  }

  void push_sum_of_team() {
    std::optional<HostTeam::Part> sum = team_->take_sum();
    if (!sum || sum->version != version_) return;
    if (sum->end.offset > 0) return parts_.shards.push_ahead(sum->end.gradient, sum->end.offset);
    Computed computed{.slices = std::move(sum->slices), .gradient = std::move(sum->end.gradient)};
    OpenPushes::Entry& entry = open_.add(computed, parts_.shards);
    entry.message.version = version_;
    entry.message.save_at = save_at_;
    deferred_.reset();
    send(entry);
  }

  void watch_team() {
    if (const auto end = parts_.runner.finished_end();
        end && computing_for_ != TeamId::none && computing_for_ == team_->ready()) {
      team_->offer({version_, slices_, *end});
    }
    team_->advance();
    push_sum_of_team();
    if (!deferred_ || !waiting_since_) return;
    // The shorter of two waits, since one may include a pause.
    const Duration timeout = kShortestTeamTimeout + (2 * std::ranges::min(waits_));
    if (deferred_->team == team_->ready()) {
      if (parts_.context.now() - *waiting_since_ < timeout) return;
      parts_.context.log("pushes alone, since its team keeps it waiting");
    }
    send(open_.entries()[deferred_->entry]);
    deferred_.reset();
  }

  void send(OpenPushes::Entry& entry) const { entry.send(parts_.plan, parts_.shards); }

  Parts parts_;
  HostTeam* team_;
  Step version_ = 0;
  Step save_at_ = 0;
  bool is_computing_ = false;
  /// The pushes for `version_`.
  OpenPushes open_;
  TeamId computing_for_ = TeamId::none;
  /// What is being computed, as far as it is known beforehand.
  std::vector<SliceReport> slices_;
  std::optional<DeferredPush> deferred_;
  std::optional<Instant> waiting_since_;
  /// The last two waits from giving the team a gradient until the next version.
  std::array<Duration, 2> waits_{};
};

class SyncStrategy final : public WorkerStrategy {
 public:
  SyncStrategy(Context& context, std::function<void()> on_change) : blocks_(context.config.blocks) {
    // Teams add dense gradients only, and in shared memory.
    if (context.config.has_tables() || context.config.memory != Memory::shared) return;
    team_.emplace(context, std::move(on_change));
  }

  void adopt(const Plan& plan) override {
    if (team_) team_->adopt(plan);
  }
  std::optional<Blocks> served_blocks(const Placement& /*placement*/) const override {
    return blocks_;
  }
  std::unique_ptr<Trainer> make_trainer(const Trainer::Parts& parts) override {
    return std::make_unique<SyncTrainer>(parts, team_ ? &*team_ : nullptr);
  }

  void received(LinkId link, Message message, const Payload& payload) override {
    if (team_) team_->exchange().received(link, message, payload);
  }
  void closed(LinkId link, std::string_view why) override {
    if (team_) team_->exchange().closed(link, why);
  }
  void on_tick() override {
    if (team_) team_->exchange().on_tick();
  }

  bool take_news() override { return team_ && team_->report() != reported_; }
  void describe(WorkerReport& report) override {
    if (team_) report.team = reported_ = team_->report();
  }

 private:
  Blocks blocks_;
  std::optional<HostTeam> team_;
  std::optional<TeamReport> reported_;
};

}  // namespace

std::unique_ptr<WorkerStrategy> make_sync_strategy(Context& context,
                                                   std::function<void()> on_change) {
  return std::make_unique<SyncStrategy>(context, std::move(on_change));
}

}  // namespace holdfast
