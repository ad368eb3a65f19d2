#include "tests/sim/simulation.h"

#include <fmt/core.h>

#include <algorithm>

#include "tests/sim/invariants.h"
#include "tests/sim/nemesis.h"

namespace holdfast::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPollEvery = 100ms;
/// Shorter than it takes a job that hangs to stop, be resumed and stop again.
constexpr Duration kTimeToRecover = 90s;

/// What the job takes at the most without faults, which for some is longer than any recovery.
Duration time_for_work(const Scenario& scenario) {
  const Toy& toy = scenario.toy;
  const TrainSpec& train = toy.job.train;
  // One lane may have all the examples.
  const auto steps = static_cast<std::int64_t>(toy.examples * epoch_limit(train).value_or(1) /
                                               (train.batch_size / train.slices));
  // Each piece of a gradient is a task of its own, and so is the reading of a table's ids.
  const auto tasks = static_cast<std::int64_t>(2 + (toy.layout.size / toy.piece_floats));
  // Each segment is saved, in many runs of rows at the worst, and then the next is scored.
  const auto pauses = static_cast<std::int64_t>(toy.files.size()) *
                      (1s + scenario.slice_time + (30 * scenario.task_times[1]));
  return time_for_arrivals(toy) + pauses +
         (steps *
          ((tasks * scenario.task_times[0]) + scenario.task_times[1] + (4 * scenario.latency)));
}

class Simulation {
 public:
  Simulation(World& world, Scenario scenario)
      : world_(world),
        scenario_(std::move(scenario)),
        disk_(world),
        network_(world, scenario_.latency, from_seconds(scenario_.toy.job.cluster.timeout_seconds)),
        folder_(world, disk_, scenario_.toy.files),
        environment_{.world = world,
                     .network = network_,
                     .disk = disk_,
                     .scenario = scenario_,
                     .folder = scenario_.toy.job.data.follow ? &folder_ : nullptr},
        invariants_(environment_) {
    world.note(describe(scenario_));
    disk_.lets_all_create = scenario_.bug == PlantedBug::shared_terms;
    for (std::size_t index = 0; index < scenario_.hosts.size(); ++index) {
      Host& host = cluster_.emplace_back(environment_, index);
      const bool is_late = scenario_.profile == FaultProfile::storm && world.chance(0.2);
      relaunch_after(host, world.up_to(is_late ? 6s : 200ms));
    }
    nemesis_.emplace(environment_, cluster_);
    network_.spy = [this](Process& sender, LinkId link, std::span<const std::byte> bytes) {
      world_.mix(hash_bytes(bytes));
      const Message message = codec_.decode(bytes);
      invariants_.on_message(sender.identity(), link, message);
      count(message);
      if (as<Plan>(message) != nullptr) {
        leaders_.insert(sender.host());
        folder_.start_arrivals();
      }
      nemesis_->on_message(sender, message.index());
    };
  }

  void run() {
    poll();
    while (!is_over_) world_.step();
  }

  std::uint32_t faults() const { return nemesis_->injected(); }
  bool has_moved_master() const { return leaders_.size() > 1; }
  std::uint64_t norms() const { return norms_; }
  std::uint64_t patches() const { return patches_; }
  std::uint64_t merged_chains() const { return invariants_.merged_chains(); }
  const ExchangeCounts& exchanges() const { return exchanges_; }

 private:
  void count(Message message) {
    if (as<Norm>(message) != nullptr) ++norms_;
    if (as<RowPatch>(message) != nullptr) ++patches_;
    if (const auto* plan = as<Plan>(message); plan != nullptr && !plan->teams.empty()) {
      const std::vector<Teammate>& members = plan->teams.front().members;
      const std::uint32_t first = members.front().first_lane;
      team_subtrees_.emplace(plan->revision, first,
                             members.back().first_lane + members.back().lanes - first);
    }
    if (const auto* push = as<Push>(message)) {
      exchanges_.team_sums += team_subtrees_.count(
          {push->revision, index_of(push->slices.front().request.lane), push->slices.size()});
    }
    // A group's first round has its offers, and a team's second has its versions.
    if (const auto* block = as<BlockMessage>(message);
        block != nullptr && block->round == 1 && !block->label.slices.empty()) {
      ++exchanges_.replays;
    }
    if (const auto* report = as<WorkerReport>(message);
        report != nullptr && report->group.has_caught_up) {
      ++exchanges_.catch_ups;
    }
    // A slow machine takes seconds for any task, so the last evaluation has time for each part.
    if (const auto* request = as<Evaluate>(message);
        request != nullptr && request->task.part &&
        parts_asked_.insert(*request->task.part).second) {
      undisturbed_since_ = world_.now();
    }
  }

  /// Plays the platform and the user, who run the same command again where that should help.
  void poll() {
    // Only a chief begins a run, so one that is gone is replaced when the rest have ended.
    const auto has_ended = [](const Host& host) { return host.is_gone || host.end().has_value(); };
    if (std::ranges::all_of(cluster_, has_ended)) cluster_[0].is_gone = false;
    const std::optional<End> end = final_end();
    if (end) nemesis_->stop();
    if (!nemesis_->has_stopped()) undisturbed_since_ = world_.now();
    for (Host& host : cluster_) {
      const bool awaits_chief =
          cluster_[0].is_gone && host.end() && !host.end()->line.starts_with("left the job");
      if (host.is_up() || pending_.contains(&host) || end || awaits_chief) continue;
      relaunch_after(host, world_.up_to(nemesis_->has_stopped() ? 100ms : 4s));
    }
    if (end && std::ranges::none_of(cluster_, &Host::is_up)) {
      invariants_.check_end(*end);
      is_over_ = true;
    }
    if (world_.now() - undisturbed_since_ > kTimeToRecover + time_for_work(scenario_))
      throw Broken("the job does not end");
    world_.after(kPollEvery, [this] { poll(); });
  }

  /// The chief's end, unless running it again should help.
  std::optional<End> final_end() {
    const std::optional<End>& end = cluster_[0].end();
    if (!end || pending_.contains(&cluster_[0])) return std::nullopt;
    const auto says = [&](std::string_view text) {
      return end->line.find(text) != std::string::npos;
    };
    const Duration wait = from_seconds(scenario_.toy.job.cluster.wait_seconds);
    if (says("nothing moved") && world_.now() - undisturbed_since_ > wait - 1s) return end;
    starts_over_ = disk_.has_been_damaged() && says("/checkpoints/");
    const bool had_no_room = disk_.has_been_full() && says("No space left");
    return end->exit_status == kStopped || starts_over_ || had_no_room ? std::nullopt : end;
  }

  void relaunch_after(Host& host, Duration delay) {
    pending_.insert(&host);
    world_.after(delay, [this, &host] {
      pending_.erase(&host);
      const bool starts_over = host.is_chief() && std::exchange(starts_over_, false);
      host.launch(starts_over ? std::optional<Step>(0) : std::nullopt);
    });
  }

  World& world_;
  Scenario scenario_;
  Disk disk_;
  Network network_;
  ToyFolder folder_;
  Environment environment_;
  Invariants invariants_;
  Cluster cluster_;
  std::optional<Nemesis> nemesis_;
  Codec codec_;
  std::uint64_t norms_ = 0;
  std::uint64_t patches_ = 0;
  ExchangeCounts exchanges_;
  /// Of each team: the plan's revision, the first lane, and the number of lanes.
  std::set<std::tuple<Revision, std::size_t, std::size_t>> team_subtrees_;
  std::set<const Host*> pending_;
  /// The hosts whose master has sent a plan.
  std::set<std::string> leaders_;
  Instant undisturbed_since_ = world_.now();
  std::set<std::uint32_t> parts_asked_;
  bool starts_over_ = false;
  bool is_over_ = false;
};

Outcome run_scenario(World& world, Scenario scenario) {
  Simulation simulation(world, std::move(scenario));
  Outcome outcome;
  try {
    simulation.run();
  } catch (const Broken& broken) {
    outcome.broken = broken.what();
  }
  outcome.digest = world.digest();
  outcome.faults = simulation.faults();
  outcome.has_moved_master = simulation.has_moved_master();
  outcome.norms = simulation.norms();
  outcome.patches = simulation.patches();
  outcome.merged_chains = simulation.merged_chains();
  outcome.exchanges = simulation.exchanges();
  return outcome;
}

}  // namespace

Outcome simulate(std::uint64_t seed, const Log& log, PlantedBug bug) {
  World world(seed, log);
  Scenario scenario = draw_scenario(world);
  const bool is_provided = seed >= kFirstProvidedSeed;
  while (is_provided && !can_provide_optimizer(scenario)) scenario = draw_scenario(world);
  if (is_provided) draw_provided_optimizer(world, scenario.toy);
  const bool follows = is_provided ? world.chance(0.15) : seed >= kFirstFollowedSeed;
  if (follows) draw_following(world, scenario);
  if (follows || is_provided ? world.chance(0.2) : seed >= kFirstClippedSeed)
    draw_clipping(world, scenario.toy.job);
  scenario.bug = bug;
  return run_scenario(world, std::move(scenario));
}

Outcome simulate(Scenario scenario) {
  World world(0, {});
  return run_scenario(world, std::move(scenario));
}

}  // namespace holdfast::sim
