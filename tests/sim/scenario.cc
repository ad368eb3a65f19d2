#include "tests/sim/scenario.h"

#include <fmt/core.h>

#include <array>

#include <algorithm>
#include "launch/supervisor/strategy.h"

namespace holdfast::sim {
namespace {

using namespace std::chrono_literals;

RowPolicy draw_policy(World& world) {
  RowPolicy policy{.min_count = world.between(1, 3)};
  if (world.chance(0.6)) policy.expire_after_steps = world.between(1, 12);
  return policy;
}

/// So small that a checkpoint or a snapshot takes many steps, and holds training up.
RowBounds draw_bounds(World& world) {
  return {.run = world.pick(std::array<std::size_t, 3>{200, 600, 1 << 20}),
          .set_aside = world.pick(std::array<std::size_t, 2>{200, 1 << 20}),
          .page = world.pick(std::array<std::size_t, 2>{60, 1 << 13}),
          .held = world.pick(std::array<std::size_t, 2>{0, 1 << 20})};
}

FaultProfile draw_profile(World& world) {
  const std::size_t roll = world.below(100);
  if (roll < 70) return FaultProfile::storm;
  if (roll < 90) return FaultProfile::showers;
  if (roll < 91) return FaultProfile::calm;
  return world.pick(std::array{FaultProfile::faulty_worker, FaultProfile::deadly_slice,
                               FaultProfile::infinite_loss});
}

void draw_endings(World& world, FaultProfile profile, Toy& toy) {
  Job& job = toy.job;
  if (world.chance(0.08) && profile == FaultProfile::storm) {
    job.train.on_max_seconds = world.chance(0.7) ? OutOfTime::finish : OutOfTime::stop;
    job.train.max_seconds =
        job.train.on_max_seconds == OutOfTime::finish ? world.between(4, 6) : 12;
  }
  if (!toy.has_eval_data || world.chance(0.3)) return;
  job.eval.max_examples = world.between(0, 9);
  if (world.chance(0.3)) job.eval.every_seconds = 0.1 * world.between(1, 10);
  if (world.chance(0.2)) return;
  if (world.chance(0.4)) {
    job.eval.every_epochs = world.between(1, 2);
  } else {
    job.eval.every_steps = world.between(2, 8);
  }
  if (world.chance(0.6)) job.eval.patience = world.between(1, 4);
}

Toy draw_toy(World& world, FaultProfile profile) {
  const bool has_tables = world.chance(0.5);
  Toy toy = Toy::make(has_tables);
  Job& job = toy.job;
  job.seed = world.below(1000);
  toy.has_eval_data = world.chance(0.4);
  if (profile <= FaultProfile::showers) draw_endings(world, profile, toy);
  job.train.slices = world.between(1, 7);
  job.train.batch_size = job.train.slices + world.between(0, 5);
  job.train.epochs = world.between(2, 8);
  if (profile <= FaultProfile::showers && world.chance(0.2))
    job.train.max_steps = world.between(1, 40);
  if (world.chance(0.35)) {
    toy.make_async();
    if (world.chance(0.5)) job.train.max_staleness = world.between(0, 4);
  }
  if (job.train.mode == Mode::sync && world.chance(0.45)) job.train.strategy = Strategy::allreduce;
  job.checkpoint = {
      .every_seconds = std::nullopt, .keep = world.between(1, 3), .max_chain = world.between(1, 5)};
  if (has_tables) {
    toy.layout.tables[1].policy = draw_policy(world);
    if (job.train.mode == Mode::sync) {
      toy.layout.tables[0].policy = draw_policy(world);
    }
  }
  if (world.chance(0.7)) {
    job.checkpoint.every_steps = world.between(1, 12);
  } else {
    job.checkpoint.every_seconds = 0.1 * world.between(1, 20);
  }
  job.cluster = {.transport = world.chance(0.3) ? Transport::tcp : Transport::automatic,
                 .ps_copies = world.between(1, 2),
                 .timeout_seconds = world.pick(std::array{1.0, 1.5, 3.0}),
                 // It counts for each slice, and must pass well before the job gives up.
                 .stuck_seconds = std::min(4.0, 20.0 / job.train.slices),
                 .wait_seconds = 30,
                 // The nemesis may well kill one replica several times in a row.
                 .max_restarts = profile <= FaultProfile::showers ? 100U : 4U};
  if (job.seed % 4 == 0) job.cluster.compression = GradientCompression::bf16;
  return toy;
}

}  // namespace

Scenario draw_scenario(World& world) {
  Scenario scenario{.profile = draw_profile(world)};
  Toy& toy = scenario.toy;
  toy = draw_toy(world, scenario.profile);
  toy.row_bounds = draw_bounds(world);
  // In calm weather every task takes seconds, and so would each piece.
  if (world.chance(0.3) && scenario.profile != FaultProfile::calm)
    toy.piece_floats = world.between(16, 80);
  toy.examples = world.between(5, 32);
  if (scenario.profile == FaultProfile::deadly_slice)
    toy.deadly_example = world.below(toy.examples);
  if (scenario.profile == FaultProfile::infinite_loss)
    toy.infinite_example = world.below(toy.examples);

  const std::uint32_t least_workers = scenario.profile == FaultProfile::faulty_worker ? 2 : 1;
  scenario.replica_counts = {.workers = world.between(least_workers, 5),
                             .servers = world.between(toy.job.cluster.ps_copies, 4)};
  if (toy.job.cluster.ps_copies == 1 && toy.job.seed % 3 != 0) toy.job.cluster.ps_copies = 0;
  if (!make_strategy(toy.recipe())->needs_servers() && world.chance(0.9))
    scenario.replica_counts.servers = 0;
  std::vector<std::vector<ReplicaName>> hosts(world.between(1, 5));
  hosts[0].push_back({.role = Role::master});
  const auto place = [&](Role role, std::uint32_t count) {
    for (std::uint32_t index = 0; index < count; ++index) {
      hosts[world.below(hosts.size())].push_back({.role = role, .index = index});
    }
  };
  place(Role::ps, scenario.replica_counts.servers);
  place(Role::worker, scenario.replica_counts.workers);
  place(Role::evaluator, world.chance(0.2) ? 1 : 0);
  std::erase_if(hosts, [](const auto& host) { return host.empty(); });
  if (toy.evaluates_periodically()) hosts[0].push_back({.role = Role::evaluator, .index = 1});
  scenario.hosts = std::move(hosts);

  scenario.latency = world.pick(std::array<Duration, 4>{100us, 2ms, 10ms, 40ms});
  scenario.task_times = {world.pick(std::array<Duration, 3>{2ms, 20ms, 80ms}),
                         world.pick(std::array<Duration, 3>{2ms, 40ms, 300ms}),
                         world.pick(std::array<Duration, 3>{1ms, 10ms, 50ms})};
  if (scenario.profile == FaultProfile::calm) {
    toy.job.train.max_steps = 3;
    toy.job.cluster.stuck_seconds = 30;
    // With tables a slice is two tasks.
    scenario.slice_time = toy.layout.tables.empty() ? 5s : 2500ms;
  }
  if (scenario.profile <= FaultProfile::showers)
    scenario.faults = world.between(1, world.chance(0.3) ? 30 : 8);
  if (world.chance(0.3)) {
    for (std::size_t host = 0; host < scenario.hosts.size(); ++host)
      scenario.clock_rates.push_back(0.01 * world.between(85, 115));
  }
  return scenario;
}

void draw_clipping(World& world, Job& job) {
  if (job.train.mode == Mode::async) {
    job.optimizer.clip_value = 1;  // Any other would spoil the count of the examples.
  } else if (world.chance(0.1)) {
    job.optimizer.clip_value = 0.02;
  } else {
    job.optimizer.clip_norm = world.pick(std::array{0.05, 0.3, 0.5});
  }
}

void draw_following(World& world, Scenario& scenario) {
  Job& job = scenario.toy.job;
  job.data.follow = true;
  job.data.settle_seconds = 0.2;
  job.train.max_segments = std::exchange(job.train.epochs, std::nullopt);
  job.eval = {.max_examples = job.eval.max_examples};
  job.checkpoint.max_chain += world.between(0, 4);
  scenario.toy.files =
      draw_files(world, *job.train.max_segments, from_seconds(job.data.settle_seconds));
  scenario.task_times[static_cast<std::size_t>(Background::exchange)] =
      world.pick(std::array<Duration, 3>{1ms, 10ms, 100ms});
}

bool can_provide_optimizer(const Scenario& scenario) {
  return scenario.toy.job.train.strategy == Strategy::allreduce &&
         scenario.profile != FaultProfile::calm;
}

void draw_provided_optimizer(World& world, Toy& toy) {
  const std::size_t first = kTensorAlignment * world.between(1, 9);
  toy.layout.provided_optimizer = {.state_ends = {first, first + kTensorAlignment},
                                   .is_per_tensor = world.chance(0.7)};
  if (world.chance(0.5)) toy.piece_floats = world.between(16, 64);
}

Duration time_for_arrivals(const Toy& toy) {
  return toy.files.empty() ? Duration{} : toy.files.back().arrives_after.value_or(Duration{});
}

std::string describe(const Scenario& scenario) {
  const Job& job = scenario.toy.job;
  constexpr std::array kProfiles{"storm",         "showers",      "calm",
                                 "faulty worker", "deadly slice", "infinite loss"};
  std::string text = fmt::format(
      "{}, {} faults; {}, {} examples, {} epochs, batch {}, {} slices, {} copies, timeout {} s",
      kProfiles.at(static_cast<std::size_t>(scenario.profile)), scenario.faults,
      job.train.mode == Mode::sync ? "sync" : "async", scenario.toy.examples,
      *epoch_limit(job.train), job.train.batch_size, job.train.slices,
      job.cluster.ps_copies == 0 ? "default" : std::to_string(job.cluster.ps_copies),
      job.cluster.timeout_seconds);
  if (job.train.strategy == Strategy::allreduce) text += ", all-reduce";
  if (!scenario.toy.layout.tables.empty()) text += ", tables";
  if (scenario.toy.layout.provided_optimizer) text += ", provided optimizer";
  if (job.data.follow) text += ", followed";
  if (job.cluster.compression == GradientCompression::bf16) text += ", bf16";
  if (job.optimizer.clip_norm) text += fmt::format(", clip_norm {}", *job.optimizer.clip_norm);
  if (job.optimizer.clip_value) text += fmt::format(", clip_value {}", *job.optimizer.clip_value);
  if (job.eval.every_steps) {
    text += fmt::format(", evaluated every {} steps, patience {}", *job.eval.every_steps,
                        job.eval.patience.value_or(0));
  }
  if (job.eval.every_epochs) {
    text += fmt::format(", evaluated every {} epochs, patience {}", *job.eval.every_epochs,
                        job.eval.patience.value_or(0));
  }
  for (std::size_t host = 0; host < scenario.hosts.size(); ++host) {
    text += fmt::format("; h{}:", host);
    for (const ReplicaName name : scenario.hosts[host])
      text += fmt::format(" [{}]", to_string(name));
  }
  return text;
}

}  // namespace holdfast::sim
