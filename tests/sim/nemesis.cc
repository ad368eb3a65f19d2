#include "tests/sim/nemesis.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "fault/membership.h"
#include "fault/record.h"
#include "launch/supervisor/strategy.h"

namespace holdfast::sim {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kKilled = "was killed by signal 9";

/// The last two kinds are those of the norm's round. A job that has one is often struck within it.
std::size_t draw_message_kind(World& world, const Job& job) {
  constexpr std::size_t kNormPart = std::variant_size_v<Message> - 2;
  static_assert(std::is_same_v<std::variant_alternative_t<kNormPart, Message>, const NormPart*>);
  if (job.optimizer.clip_norm && world.chance(0.4)) return kNormPart + world.below(2);
  return world.below(kNormPart);
}

}  // namespace

Nemesis::Nemesis(const Environment& environment, Cluster& cluster)
    : environment_(environment),
      cluster_(cluster),
      timeout_(from_seconds(environment.scenario.toy.job.cluster.timeout_seconds)) {
  environment.disk.before_change = [this](std::string_view name) {
    if (!std::exchange(is_disk_trapped_, false)) return;
    ++injected_;
    throw Crash{fmt::format("was killed while it changed {}", name)};
  };
  plan_next();
}

void Nemesis::plan_next() {
  World& world = environment_.world;
  const Scenario& scenario = environment_.scenario;
  if (injected_ >= scenario.faults)
    return world.after(world.up_to(3 * timeout_), [this] { stop(); });
  // Spread over the time that the job would take without them.
  const Toy& toy = scenario.toy;
  const Duration undisturbed = 100ms + time_for_arrivals(toy) +
                               ((scenario.task_times[0] + scenario.latency + 10ms) * toy.examples *
                                *epoch_limit(toy.job.train) / toy.job.train.batch_size);
  world.after(world.up_to(4 * undisturbed / scenario.faults) + world.up_to(200ms),
              [this, &world, &scenario] {
                if (has_stopped_) return;
                const std::vector<std::shared_ptr<Process>> some =
                    cluster_[world.below(cluster_.size())].processes();
                if (world.chance(0.15)) {
                  strike_leader();
                } else if (world.chance(0.4)) {
                  trapped_kind_ = draw_message_kind(world, scenario.toy.job);
                } else if (scenario.profile == FaultProfile::storm && world.chance(0.15)) {
                  is_disk_trapped_ = true;
                } else if (!some.empty()) {
                  strike(world.pick(some));
                }
                plan_next();
              });
}

void Nemesis::on_message(Process& sender, std::size_t kind) {
  if (trapped_kind_ != kind) return;
  trapped_kind_.reset();
  const Duration delay = environment_.world.up_to(environment_.scenario.latency);
  environment_.world.after(delay,
                           [this, victim = sender.weak_from_this()] { strike(victim.lock()); });
}

void Nemesis::strike(const std::shared_ptr<Process>& victim) {
  if (has_stopped_ || !victim || !victim->is_alive()) return;
  ++injected_;
  if (environment_.scenario.profile == FaultProfile::showers) {
    inject_lossless(*victim);
  } else {
    inject_any(*victim);
  }
}

void Nemesis::strike_leader() {
  const auto leader = std::ranges::find_if(cluster_, &Host::has_master);
  if (leader == cluster_.end()) return;
  ++injected_;
  if (environment_.scenario.profile == FaultProfile::showers) return lose_spare_host(*leader);
  if (environment_.world.chance(0.3)) return hit_network(*leader);
  hit_host(*leader);
}

void Nemesis::inject_lossless(Process& victim) {
  const std::optional<ReplicaName> name = victim.identity().name;
  if (!name) return lose_spare_host(host_of(victim));
  if (name->role == Role::ps && !has_two_copies()) return;
  if (name->role == Role::worker && !has_another_copy(victim)) return;
  hit_process(victim, 2 * timeout_);
  // The master's record is for this case: it dies together with a server.
  if (name->role != Role::ps || !environment_.world.chance(0.3)) return;
  for (const Host& host : cluster_) {
    for (const std::shared_ptr<Process>& process : host.processes()) {
      if (process->identity().name == ReplicaName{.role = Role::master})
        process->kill(std::string(kKilled));
    }
  }
}

void Nemesis::lose_spare_host(Host& host) {
  const std::vector<std::shared_ptr<Process>> own = host.processes();
  const auto stays = [&](const Holder& holder) {
    return !struck_.contains(holder.incarnation) && holder.address.host != host.name();
  };
  const auto keeps_state = [&](const GroupMember& member) {
    return member.has_state && stays(member.holder);
  };
  const MasterRecord record = read_record(environment_.disk);
  const std::vector<GroupMember>& members = record.placement.group.members;
  // A supervisor takes over only if it has heard the master, and a chief waits for that only if the
  // lease counts it.
  const auto has_heard = [](const Host& other) {
    return other.is_gone ||
           (!other.processes().empty() && other.processes().front()->has_received());
  };
  const bool are_all_admitted =
      std::ranges::all_of(cluster_, has_heard) &&
      std::cmp_equal(read_lease(environment_.disk).value_or(Lease{}).supervisors,
                     std::ranges::count(cluster_, false, &Host::is_gone));
  if (!are_all_admitted || !can_spare(host) ||
      !drop_lost_copies(record.placement, record.backed, stays) ||
      (!record.placement.shards.empty() && !has_two_copies()) ||
      (!members.empty() && std::ranges::none_of(members, keeps_state))) {
    return;
  }
  for (const std::shared_ptr<Process>& process : own)
    struck_.insert(process->identity().incarnation);
  host.is_gone = environment_.world.chance(0.5);
  environment_.world.note(
      fmt::format("! {} went down{}", host.name(), host.is_gone ? " for good" : ""));
  host.crash();
}

bool Nemesis::has_two_copies() const {
  const MasterRecord record = read_record(environment_.disk);
  std::size_t sound = 0;
  for (const Host& host : cluster_) {
    for (const std::shared_ptr<Process>& process : host.processes()) {
      if (!process->is_running() || struck_.contains(process->identity().incarnation)) continue;
      sound += copies_on(record.placement, process->identity().incarnation);
    }
  }
  const std::size_t shards = record.placement.shards.size();
  return shards > 0 && record.backed.size() == shards && sound == 2 * shards;
}

bool Nemesis::has_another_copy(const Process& worker) const {
  if (environment_.scenario.toy.job.train.strategy != Strategy::allreduce) return true;
  const WorkerGroup group = read_record(environment_.disk).placement.group;
  return std::ranges::any_of(cluster_, [&](const Host& host) {
    return std::ranges::any_of(host.processes(), [&](const std::shared_ptr<Process>& other) {
      const Incarnation incarnation = other->identity().incarnation;
      const std::optional<std::size_t> rank = group.rank_of(incarnation);
      return other.get() != &worker && !struck_.contains(incarnation) && rank &&
             group.members[*rank].has_state;
    });
  });
}

void Nemesis::inject_any(Process& victim) {
  const std::size_t roll = environment_.world.below(100);
  if (roll < 50) {
    hit_process(victim, 3 * timeout_);
    if (roll >= 10) return;
    const auto others = cluster_[environment_.world.below(cluster_.size())].processes();
    if (!others.empty()) environment_.world.pick(others)->kill(std::string(kKilled));
  } else if (roll < 62) {
    hit_host(host_of(victim));
  } else if (roll < 88) {
    hit_network(host_of(victim));
  } else {
    hit_disk();
  }
}

void Nemesis::hit_process(Process& victim, Duration longest_freeze) {
  World& world = environment_.world;
  struck_.insert(victim.identity().incarnation);
  const auto later = [self = victim.weak_from_this()](auto action) {
    return [self, action] {
      if (const std::shared_ptr<Process> process = self.lock()) action(*process);
    };
  };
  const std::size_t roll = world.below(100);
  if (roll < 50) return victim.kill(std::string(kKilled));
  if (roll < 65) {
    world.note("! SIGTERM to " + describe(victim.identity()));
    Host::terminate(victim);
  } else if (roll < 72) {
    world.note("! hung " + describe(victim.identity()));
    victim.hang(Background::compute);
  } else if (roll < 92) {
    world.note("! froze " + describe(victim.identity()));
    victim.freeze();
    for_a_while(longest_freeze, later([](Process& process) { process.thaw(); }));
  } else {
    world.note("! slowed " + describe(victim.identity()));
    victim.slow_down(static_cast<int>(world.between(5, 100)));
    for_a_while(10s, later([](Process& process) { process.slow_down(1); }));
  }
}

void Nemesis::hit_host(Host& host) {
  World& world = environment_.world;
  const std::size_t roll = world.below(100);
  if (roll < 15) {
    world.note("! the power failed everywhere");
    for (Host& each : cluster_) each.crash();
    environment_.disk.lose_power();
  } else if (roll < 25) {
    world.note("! holdfast stop");
    if (!environment_.disk.is_full())
      environment_.disk.write_text(kStopFile, kStopText, Durability::cached);
  } else if (roll < 35) {
    host.request_checkpoint();
  } else if (roll < 55) {
    world.note("! froze " + host.name());
    const std::vector<std::shared_ptr<Process>> processes = host.processes();
    for (const auto& process : processes) process->freeze();
    for_a_while(3 * timeout_,
                [frozen = std::vector<std::weak_ptr<Process>>(processes.begin(), processes.end())] {
                  for (const std::weak_ptr<Process>& process : frozen) {
                    if (const auto alive = process.lock()) alive->thaw();
                  }
                });
  } else {
    host.is_gone = world.chance(0.5) && can_spare(host);
    world.note(fmt::format("! {} went down{}", host.name(), host.is_gone ? " for good" : ""));
    // A host that loses power does not even close its connections.
    for (const Host& other : cluster_) {
      if (&other == &host || roll >= 80) continue;
      environment_.network.cut(host.name(), other.name(), true);
      for_a_while(3 * timeout_,
                  [&, this] { environment_.network.mend(host.name(), other.name()); });
    }
    host.crash();
  }
}

bool Nemesis::can_spare(const Host& host) const {
  const auto remains = [&](Role role) {
    for (std::size_t index = 0; index < cluster_.size(); ++index) {
      if (&cluster_[index] == &host || cluster_[index].is_gone) continue;
      if (std::ranges::count(environment_.scenario.hosts[index], role, &ReplicaName::role) > 0)
        return true;
    }
    return false;
  };
  return remains(Role::worker) &&
         (remains(Role::ps) || !make_strategy(environment_.scenario.toy.recipe())->needs_servers());
}

void Nemesis::hit_network(const Host& host) {
  World& world = environment_.world;
  if (cluster_.size() == 1 || world.chance(0.4)) {
    world.note("! broke links");
    for (std::uint32_t count = world.between(1, 8); count > 0; --count)
      environment_.network.break_any();
    return;
  }
  const bool breaks = world.chance(0.7);
  std::vector<std::pair<std::string, std::string>> cuts;
  for (const Host& other : cluster_) {
    if (&other == &host || other.is_gone) continue;
    if (world.chance(0.6)) cuts.emplace_back(host.name(), other.name());
    if (world.chance(0.6)) cuts.emplace_back(other.name(), host.name());
  }
  for (const auto& [from, to] : cuts) {
    world.note(fmt::format("! cut {} to {}", from, to));
    environment_.network.cut(from, to, breaks);
  }
  for_a_while(8 * timeout_, [this, cuts] {
    environment_.world.note("! mended the cuts");
    for (const auto& [from, to] : cuts) environment_.network.mend(from, to);
  });
}

void Nemesis::hit_disk() {
  if (environment_.world.chance(0.6)) return environment_.disk.damage_checkpoint();
  environment_.world.note("! the disk is full");
  environment_.disk.set_full(true);
  for_a_while(3s, [this] { environment_.disk.set_full(false); });
}

void Nemesis::for_a_while(Duration longest, std::function<void()> undo) {
  undos_.push_back(undo);
  environment_.world.after(20ms + environment_.world.up_to(longest), std::move(undo));
}

void Nemesis::stop() {
  if (std::exchange(has_stopped_, true)) return;
  environment_.world.note("! no more faults");
  trapped_kind_.reset();
  is_disk_trapped_ = false;
  for (const std::function<void()>& undo : std::exchange(undos_, {})) undo();
}

Host& Nemesis::host_of(const Process& process) {
  return *std::ranges::find(cluster_, process.host(), &Host::name);
}

}  // namespace holdfast::sim
