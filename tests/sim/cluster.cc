#include "tests/sim/cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "core/storage/file_names.h"
#include "launch/supervisor/claim.h"
#include "launch/supervisor/strategy.h"
#include "master/master.h"
#include "ps/server.h"
#include "worker/allreduce/allreduce_strategy.h"
#include "worker/worker.h"

namespace holdfast::sim {
namespace {

using namespace std::chrono_literals;

constexpr ReplicaName kMaster{.role = Role::master};
constexpr std::size_t kToyBlockFloats = 16;

}  // namespace

Host::Host(const Environment& environment, std::size_t index)
    : environment_(environment), index_(index), name_(fmt::format("h{}", index)) {}

Address Host::address_of(ReplicaName name) const {
  if (name == kMaster) return {.host = "h0", .port = 1};
  const std::uint32_t first = name.role == Role::ps ? 100 : 200;
  return {.host = name_, .port = static_cast<std::uint16_t>(first + name.index)};
}

bool Host::listens(ReplicaName name) const {
  return holdfast::listens(name.role, environment_.scenario.toy.job);
}

void Host::launch(std::optional<Step> from_step) {
  if (is_up() || is_gone) return;
  environment_.world.note(name_ + " is launched");
  SupervisorOptions options{.replicas = replicas()};
  try {
    end_ = prepare(from_step, options);
  } catch (const Error& error) {
    end_ = {.exit_status = kBadInput, .line = error.what()};
  } catch (const Crash&) {
    end_.reset();
    return;
  }
  if (end_) return say(end_->line);

  for (const ReplicaName name : replicas()) {
    if (listens(name)) environment_.network.open_port(address_of(name), nullptr);
  }
  children_.clear();
  supervisor_ =
      make_process({}, [this](int status, const std::string&) { on_supervisor_end(status); });
  supervisor_->start([&](Context& context) {
    return std::make_unique<Supervisor>(context, *this, *this, options);
  });
}

std::optional<End> Host::prepare(std::optional<Step> from_step, SupervisorOptions& options) {
  const Recipe recipe{.job = environment_.scenario.toy.job};
  if (!is_chief()) {
    options.stale_result = environment_.disk.read_text(kResultFile);
    const std::optional<Result> finished = finished_result(environment_.disk, recipe.job);
    return finished ? std::optional(end_of_job(*finished, false)) : std::nullopt;
  }
  const DirectoryState findings = inspect_directory(environment_.disk, recipe, from_step);
  if (findings.finished) return end_of_job(*findings.finished, true);
  const bool has_remote_servers = std::ranges::count(replicas(), Role::ps, &ReplicaName::role) == 0;
  begin_run(environment_.disk, recipe, findings,
            {.master = address_of(kMaster), .replica_counts = environment_.scenario.replica_counts},
            has_remote_servers, to_seconds(environment_.world.elapsed()));
  return std::nullopt;
}

std::shared_ptr<Process> Host::make_process(std::optional<ReplicaName> name,
                                            Process::OnEnd on_end) {
  const Toy& toy = environment_.scenario.toy;
  Identity identity{.name = name,
                    .incarnation = static_cast<Incarnation>(environment_.world.bits()),
                    .host = name_};
  if (name) identity.supervisor = supervisor_->identity().incarnation;
  if (name && listens(*name)) identity.address = address_of(*name);
  const bool shares_memory = toy.job.cluster.transport != Transport::tcp;
  return std::make_shared<Process>(
      environment_.world, environment_.network, environment_.disk,
      ProcessConfig{.job = toy.job,
                    .layout = toy.layout,
                    .blocks = {.floats = toy.layout.size,
                               .block_floats = kToyBlockFloats,
                               .piece_floats = toy.piece_floats},
                    .row_bounds = toy.row_bounds,
                    .memory = shares_memory ? Memory::shared : Memory::heap,
                    .hello = {.identity = identity},
                    .master = address_of(kMaster)},
      environment_.scenario.task_times, std::move(on_end));
}

Incarnation Host::start(ReplicaName name, const Address& /*master*/) {
  const auto own_id = std::make_shared<Incarnation>();
  const std::shared_ptr<Process> child =
      make_process(name, [this, own_id](int status, const std::string& cause) {
        on_child_end(*own_id, status, cause);
      });
  *own_id = child->identity().incarnation;
  children_[*own_id] = child;
  child->burden(environment_.scenario.slice_time);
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
  if (name.role == Role::ps) {
    const bool is_sync = context.config.job.train.mode == Mode::sync;
    return std::make_unique<Server>(
        context, ServerOptions{.make_order = is_sync ? make_sync_order : make_async_order,
                               .blocks = context.config.served_blocks()});
  }
  if (name.role != Role::master) {
    const bool is_faulty = scenario.profile == FaultProfile::faulty_worker && name.index == 0;
    return std::make_unique<Worker>(context, scenario.toy.workload(is_faulty),
                                    AllReduceStrategy::maker(context));
  }
  return std::make_unique<Master>(
      context, *this,
      MasterOptions{.train_examples = scenario.toy.examples,
                    .replica_counts = scenario.replica_counts,
                    .clock = [this] { return to_seconds(environment_.world.elapsed()); }});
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
    end_ = {.exit_status = status,
            .line = static_cast<Supervisor*>(supervisor_->node())->last_line()};
    say(end_->line);
  }
  for (const auto& [incarnation, child] : children_) child->kill("died with its supervisor");
  for (const ReplicaName name : replicas()) {
    if (listens(name)) environment_.network.close_port(address_of(name));
  }
}

void Host::crash() {
  if (is_up()) supervisor_->kill("was killed by signal 9");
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
  if (!is_up()) return;
  supervisor_->post(
      [node = supervisor_->node()] { static_cast<Supervisor*>(node)->on_save_signal(); });
}

std::vector<std::shared_ptr<Process>> Host::processes() const {
  if (!is_up()) return {};
  std::vector<std::shared_ptr<Process>> alive{supervisor_};
  for (const auto& [incarnation, child] : children_) {
    if (child->is_alive()) alive.push_back(child);
  }
  return alive;
}

}  // namespace holdfast::sim
