#include "tests/sim/growth.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "tests/sim/invariants.h"

namespace holdfast::sim {
namespace {

using namespace std::chrono_literals;

constexpr Step kCalmSteps = 2;
/// Enough for every phase, and one more for each 250 workers, who take longer to settle.
constexpr Step kLeastSteps = 14;
constexpr Duration kDeadline = 5min;

Step updates_in_step(ClusterSize size) { return size.mode == Mode::sync ? 1 : size.workers; }

Scenario scenario_of(ClusterSize size) {
  if (size.workers < 2 || size.servers < 2) {
    throw InputError("losing a worker and a server takes two of each");
  }
  Scenario scenario{.profile = FaultProfile::showers,
                    .replica_counts = {.workers = size.workers, .servers = size.servers},
                    .latency = 200us,
                    .task_times = {2ms, 2ms, 1ms},
                    .slice_time = 500ms};
  Toy& toy = scenario.toy;
  const Step steps = kLeastSteps + (size.workers / 250);
  const auto examples = static_cast<std::uint32_t>(steps + 2) * size.workers;
  // Every server gets a block, and in async mode every example a weight.
  toy = Toy::make(/*has_tables=*/false, size.mode == Mode::sync ? 16 * size.servers : examples);
  toy.examples = examples;
  toy.has_eval_data = true;
  toy.job.train.slices = toy.job.train.batch_size = size.workers;
  toy.job.cluster.transport = Transport::tcp;
  toy.job.cluster.ps_copies = 2;
  toy.job.train.max_steps = steps * updates_in_step(size);
  if (size.mode == Mode::async) {
    toy.make_async();
    toy.job.train.batch_size = 1;
  }

  toy.has_even_lanes = true;
  scenario.hosts = {{{.role = Role::master}}};
  for (std::uint32_t index = 0; index < size.servers; ++index) {
    scenario.hosts.push_back({{.role = Role::ps, .index = index}});
  }
  for (std::uint32_t index = 0; index < size.workers; ++index) {
    scenario.hosts.push_back({{.role = Role::worker, .index = index}});
  }
  return scenario;
}

class GrowthRun {
 public:
  GrowthRun(ClusterSize size, CostMeter::Gauge gauge) : size_(size), scenario_(scenario_of(size)) {
    world_.cost_meter.use(std::move(gauge));
    network_.spy = [this](Process& sender, LinkId link, std::span<const std::byte> bytes) {
      const Message message = codec_.decode(bytes);
      invariants_.on_message(sender.identity(), link, message);
      watch(sender, message);
    };
    for (std::size_t index = 0; index < scenario_.hosts.size(); ++index) {
      // Evenly, so that a larger cluster is no more of a surprise to the master.
      world_.after(1s * index / scenario_.hosts.size(),
                   [&host = cluster_.emplace_back(environment_, index)] { host.launch(); });
    }
  }

  std::vector<Phase> run() {
    settle("start");
    const Step calm_until = version_ + (kCalmSteps * updates_in_step(size_));
    run_phase("calm", [&] { return version_ >= calm_until; });
    kill_replica_on(cluster_.back());
    settle("worker lost");
    kill_replica_on(cluster_[2]);
    settle("server lost");
    run_phase("end", [&] { return !cluster_.front().is_up(); });
    invariants_.check_end(cluster_.front().end().value());
    return phases_;
  }

 private:
  void watch(const Process& sender, Message message) {
    if (const auto* weights = as<Weights>(message)) version_ = std::max(version_, weights->newest);
    if (const auto* push = as<Push>(message); push != nullptr && push->view >= view_) {
      pushers_.insert(sender.identity().name->index);
    }
    if (const auto* report = as<ServerReport>(message)) {
      view_ = std::max(view_, report->view);
      for (const ShardReport& shard : report->shards) {
        if (shard.backed_by == Pairing::none || report->view < view_) continue;
        backed_.insert(shard.shard);
      }
    }
  }

  static void kill_replica_on(const Host& host) {
    host.processes().back()->kill("was killed by signal 9");
  }

  /// Ends with a step, so that the next phase begins with one.
  void settle(std::string_view name) {
    pushers_.clear();
    backed_.clear();
    std::optional<Step> whole_at;
    run_phase(name, [&] {
      if (!whole_at && pushers_.size() == size_.workers && backed_.size() == size_.servers) {
        whole_at = version_;
      }
      return whole_at && version_ >= *whole_at + updates_in_step(size_);
    });
  }

  void run_phase(std::string_view name, const std::function<bool()>& is_over) {
    const Instant began = world_.now();
    const Step first = version_;
    while (!is_over()) {
      if (!world_.step() || world_.elapsed() > kDeadline) {
        throw Broken(fmt::format("the phase \"{}\" does not end", name));
      }
    }
    phases_.push_back({.name = name,
                       .steps = static_cast<double>(version_ - first) /
                                static_cast<double>(updates_in_step(size_)),
                       .length = world_.now() - began,
                       .costs = world_.cost_meter.take()});
  }

  ClusterSize size_;
  World world_{0, {}};
  Scenario scenario_;
  Disk disk_{world_};
  Network network_{world_, scenario_.latency};
  Environment environment_{
      .world = world_, .network = network_, .disk = disk_, .scenario = scenario_};
  Invariants invariants_{environment_};
  Cluster cluster_;
  Codec codec_;

  /// The newest that any worker has been shown.
  Step version_ = 0;
  View view_ = View::none;
  /// Since the phase began: the workers that have pushed, and the shards seen with two copies.
  std::set<std::uint32_t> pushers_;
  std::set<ShardId> backed_;
  std::vector<Phase> phases_;
};

}  // namespace

std::vector<Phase> measure_growth(ClusterSize size, CostMeter::Gauge gauge) {
  return GrowthRun(size, std::move(gauge)).run();
}

}  // namespace holdfast::sim
