#include "tests/sim/cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "core/storage/file_names.h"
#include "core/storage/held_lease.h"
#include "launch/supervisor/chief_lease.h"
#include "launch/supervisor/claim.h"
#include "master/master.h"
#include "ps/server.h"
#include "worker/worker.h"

namespace holdfast::sim {
namespace {

using namespace std::chrono_literals;

constexpr ReplicaName kMaster{.role = Role::master};
constexpr std::size_t kToyBlockFloats = 16;
/// The index of the evaluator that goes with the master.
constexpr std::uint32_t kMastersEvaluator = 1;

Address chiefs_address() { return {.host = "h0", .port = 1}; }

}  // namespace

Host::Host(const Environment& environment, std::size_t index)
    : environment_(environment),
      index_(index),
      name_(fmt::format("h{}", index)),
      strategy_(make_strategy(environment.scenario.toy.recipe())),
      provider_(make_toy_provider(environment.scenario.toy, false, environment.folder)),
      faulty_provider_(make_toy_provider(environment.scenario.toy, true, environment.folder)) {}

Address Host::address_of(ReplicaName name) const {
  if (name == kMaster) return {.host = name_, .port = 1};
  const std::uint32_t first = name.role == Role::ps ? 100 : 200;
  return {.host = name_, .port = static_cast<std::uint16_t>(first + name.index)};
}

bool Host::listens(ReplicaName name) const { return strategy_->listens(name.role); }

void Host::launch(std::optional<Step> from_step) {
  if (is_up() || is_gone) return;
  environment_.world.note(name_ + " is launched");
  const Scenario& scenario = environment_.scenario;
  const Disk& disk = environment_.disk;
  end_.reset();
  is_starting_ = true;
  options_ = {.lease = {.holder = environment_.world.new_incarnation(),
                        .host = name_,
                        .length = disk.lease_length()},
              .run = {.replica_counts = scenario.replica_counts,
                      .evaluator = kMastersEvaluator,
                      .train_examples = scenario.toy.examples},
              .can_evaluate = is_chief() ||
                              std::ranges::count(replicas(), Role::worker, &ReplicaName::role) > 0};
  for (const ReplicaName name : replicas()) {
    if (name != kMaster && name != ReplicaName{.role = Role::evaluator, .index = kMastersEvaluator})
      options_.replicas.push_back(name);
  }
  if (is_chief()) return await_lease(from_step, LeaseWatch(disk.lease_length()));
  attempt([&]() -> std::optional<End> {
    options_.stale_result = disk.read_text(kResultFile);
    if (const auto finished = finished_result(disk, scenario.toy.recipe().job))
      return end_of_job(*finished, false);
    supervise(chiefs_address(), Term::none);
    return std::nullopt;
  });
}

void Host::attempt(const std::function<std::optional<End>()>& step) {
  try {
    end_ = step();
  } catch (const Error& error) {
    end_ = {.exit_status = kBadInput, .line = error.what(), .is_answer = is_chief()};
  } catch (const Crash&) {
    is_starting_ = false;
  }
  if (!end_) return;
  is_starting_ = false;
  if (options_.lease.term != Term::none) leave_lease(options_.lease);
  say(end_->line);
}

void Host::await_lease(std::optional<Step> from_step, LeaseWatch watch) {
  World& world = environment_.world;
  Disk& disk = environment_.disk;
  attempt([&]() -> std::optional<End> {
    const std::optional<Lease> last = read_lease(disk);
    std::optional<bool> is_alive = false;
    if (last && last->state != Lease::State::released) {
      watch.see(*last, world.now(), world.now());
      is_alive = is_job_alive(disk, *last, watch);
    }
    if (is_alive == false) {
      Lease own = options_.lease;
      own.term = term_after(disk, last).value();
      own.begins_run = true;
      expect(claim_lease(disk, own), "nobody can come between a chief's look and its claim");
      options_.lease = own;
      return begin(from_step);
    }
    if (is_alive == true && should_rejoin(disk, *last, 0, from_step)) {
      say("rejoining the job, whose master is now on " + last->host);
      supervise(*last->master, last->term);
      return std::nullopt;
    }
    world.after(lookup_interval(watch.length()),
                [this, from_step, watch, launch = options_.lease.holder] {
                  if (is_starting_ && launch == options_.lease.holder)
                    await_lease(from_step, watch);
                });
    return std::nullopt;
  });
}

std::optional<End> Host::begin(std::optional<Step> from_step) {
  const Recipe recipe = environment_.scenario.toy.recipe();
  Lease& lease = options_.lease;
  TermStore store(environment_.disk, lease.term, lease.holder);
  if (const auto failure = take_missed_failure(store, recipe); failure && !from_step)
    return end_of_job(*failure, true);
  const DirectoryState findings = inspect_directory(store, recipe, *provider_, from_step);
  if (findings.finished) return end_of_job(*findings.finished, true);
  begin_run(store, lease.term, recipe, *provider_, findings, options_.run,
            leaves_state_to_others(recipe, options_.replicas, options_.run.replica_counts),
            // A real clock never reads 0, which stands for no time at all.
            to_seconds(std::max<Duration>(environment_.world.elapsed(), 1us)));
  lease.master = listen_for_master();
  supervise(*lease.master, lease.term);
  return std::nullopt;
}

void Host::leave_lease(const Lease& lease) { const HeldLease last(environment_.disk, lease); }

Address Host::listen_for_master() {
  environment_.network.open_port(address_of(kMaster), nullptr);
  return address_of(kMaster);
}

void Host::supervise(const Address& master, Term term) {
  is_starting_ = false;
  for (const ReplicaName name : options_.replicas) {
    if (listens(name)) environment_.network.open_port(address_of(name), nullptr);
  }
  children_.clear();
  supervisor_ =
      make_process({.incarnation = options_.lease.holder, .is_chief = is_chief()}, master, term,
                   [this](int status, const std::string&) { on_supervisor_end(status); });
  supervisor_->start([&](Context& context) {
    return std::make_unique<Supervisor>(context, environment_.disk, *this, *this, options_);
  });
}

std::shared_ptr<Process> Host::make_process(Identity identity, const Address& master, Term term,
                                            Process::OnEnd on_end) {
  const Scenario& scenario = environment_.scenario;
  const Toy& toy = scenario.toy;
  identity.host = name_;
  if (identity.name && listens(*identity.name)) identity.address = address_of(*identity.name);
  Store* store = &environment_.disk;
  if (identity.name == kMaster && scenario.bug != PlantedBug::unfenced_master) {
    store = &term_stores_.emplace_back(environment_.disk, term, identity.supervisor);
  }
  const bool shares_memory = toy.job.cluster.transport != Transport::tcp;
  auto process = std::make_shared<Process>(
      environment_.world, environment_.network, *store,
      ProcessConfig{.job = toy.job,
                    .model = toy.describe(),
                    .blocks = {.floats = toy.layout.size,
                               .block_floats = kToyBlockFloats,
                               .piece_floats = toy.piece_floats},
                    .row_bounds = toy.row_bounds,
                    .memory = shares_memory ? Memory::shared : Memory::heap,
                    .hello = {.identity = identity},
                    .master = master,
                    .term = term,
                    .chief = chiefs_address(),
                    .lease_length = environment_.disk.lease_length()},
      scenario.task_times, std::move(on_end));
  if (!scenario.clock_rates.empty()) process->set_clock_rate(scenario.clock_rates[index_]);
  return process;
}

Incarnation Host::start(ReplicaName name, const Address& master, Term term) {
  const auto own_id = std::make_shared<Incarnation>();
  const std::shared_ptr<Process> child =
      make_process({.name = name,
                    .incarnation = environment_.world.new_incarnation(),
                    .supervisor = options_.lease.holder},
                   master, term, [this, own_id](int status, const std::string& cause) {
                     on_child_end(*own_id, status, cause);
                   });
  *own_id = child->identity().incarnation;
  children_[*own_id] = child;
  child->set_slice_time(environment_.scenario.slice_time);
  environment_.world.after(5ms + environment_.world.up_to(100ms), [this, id = *own_id, name] {
    if (!children_.contains(id) || !children_[id]->is_alive()) return;
    children_[id]->start([this](Context& context) { return make_node(context); });
    if (listens(name)) environment_.network.open_port(address_of(name), children_[id]);
  });
  return *own_id;
}

std::unique_ptr<Node> Host::make_node(Context& context) {
  const Scenario& scenario = environment_.scenario;
  const ReplicaName name = *context.config.hello.identity.name;
  if (name.role == Role::ps)
    return std::make_unique<Server>(context, strategy_->server_options(context.config, 1));
  if (name.role != Role::master) {
    const bool is_faulty = scenario.profile == FaultProfile::faulty_worker && name.index == 0;
    return std::make_unique<Worker>(
        context, Workload{.provider = is_faulty ? *faulty_provider_ : *provider_},
        strategy_->worker({}, {}));
  }
  return std::make_unique<Master>(
      context, *this,
      MasterOptions{
          .recipe = scenario.toy.recipe(),
          .topology = strategy_->make_topology(context),
          .train_examples = scenario.toy.examples,
          .replica_counts = scenario.replica_counts,
          .clock = [this] { return to_seconds(environment_.world.elapsed()); },
          .segments = environment_.folder != nullptr ? environment_.folder->watch() : nullptr});
}

void Host::kill(Incarnation child) {
  environment_.world.after({}, [this, child] {
    if (children_.contains(child)) children_[child]->kill("was killed by signal 9");
  });
}

void Host::on_child_end(Incarnation child, int status, const std::string& cause) {
  const Exit exit{.incarnation = child,
                  .cause = status == kFinished ? std::nullopt : std::optional(cause)};
  environment_.world.after(environment_.world.up_to(5ms), [this, exit] {
    if (children_.erase(exit.incarnation) == 0) return;
    Node* node = supervisor_->node();
    supervisor_->post([node, exit] { static_cast<Supervisor*>(node)->on_exit(exit); });
  });
}

void Host::on_supervisor_end(int status) {
  if (status == kFinished || status == kFailed || status == kBadInput || status == kStopped) {
    const auto& supervisor = *static_cast<Supervisor*>(supervisor_->node());
    end_ = supervisor.last_word();
    if (const std::optional<Lease> lease = supervisor.lease_to_leave()) leave_lease(*lease);
    say(end_->line);
  }
  for (const auto& [incarnation, child] : children_) child->kill("died with its supervisor");
  environment_.network.close_port(address_of(kMaster));
  for (const ReplicaName name : options_.replicas) {
    if (listens(name)) environment_.network.close_port(address_of(name));
  }
}

void Host::crash() {
  if (!std::exchange(is_starting_, false) && is_up()) supervisor_->kill("was killed by signal 9");
}

bool Host::has_master() const {
  return std::ranges::any_of(
      processes(), [](const auto& process) { return process->identity().name == kMaster; });
}

void Host::terminate(Process& process) {
  const std::optional<ReplicaName> name = process.identity().name;
  process.post([&process, name] {
    if (process.node() == nullptr || (name && name->role != Role::ps)) {
      process.kill(std::string(kCancelled));
    } else if (name) {
      static_cast<Server*>(process.node())->on_terminate();
    } else {
      static_cast<Supervisor*>(process.node())->on_stop_signal(SIGTERM);
    }
  });
}

void Host::request_checkpoint() {
  if (processes().empty()) return;
  supervisor_->post(
      [node = supervisor_->node()] { static_cast<Supervisor*>(node)->on_save_signal(); });
}

std::vector<std::shared_ptr<Process>> Host::processes() const {
  if (is_starting_ || !is_up()) return {};
  std::vector<std::shared_ptr<Process>> alive{supervisor_};
  for (const auto& [incarnation, child] : children_) {
    if (child->is_alive()) alive.push_back(child);
  }
  return alive;
}

}  // namespace holdfast::sim
