#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include <list>
#include "core/storage/term_store.h"
#include "launch/supervisor/strategy.h"
#include "launch/supervisor/supervisor.h"
#include "tests/sim/disk.h"
#include "tests/sim/scenario.h"

namespace holdfast::sim {

/// What the hosts of a run share.
struct Environment {
  World& world;
  Network& network;
  Disk& disk;
  const Scenario& scenario;
  /// Null unless the job follows its data.
  ToyFolder* folder = nullptr;
};

/// A host with one supervisor, as under TF_CONFIG. It stands in for HostSetup and for real
/// processes; all that it starts is production code.
class Host final : public Processes, public Console {
 public:
  Host(const Environment& environment, std::size_t index);

  /// Runs the same command again, unless it is running.
  void launch(std::optional<Step> from_step = {});
  /// Kills the supervisor, and with it all the rest.
  void crash();
  /// SIGTERM to one of its processes.
  static void terminate(Process& process);
  void request_checkpoint();

  const std::string& name() const { return name_; }
  bool is_chief() const { return index_ == 0; }
  bool is_up() const { return is_starting_ || (supervisor_ && supervisor_->is_alive()); }
  /// Its supervisor has started a master that is alive.
  bool has_master() const;
  /// How the last launch ended; nothing while it runs, or if it was killed.
  const std::optional<End>& end() const { return end_; }
  /// Those that are alive, the supervisor first.
  std::vector<std::shared_ptr<Process>> processes() const;

  /// It will not be launched again.
  bool is_gone = false;
  /// Gets each line that the user is told, apart from those of progress.
  Log on_line = [](std::string_view) {};

 private:
  Incarnation start(ReplicaName name, const Address& master, Term term) override;
  Address listen_for_master() override;
  void kill(Incarnation child) override;

  void say(std::string_view line) override {
    environment_.world.note("> " + std::string(line));
    on_line(line);
  }
  void complain(std::string_view line) override { say(line); }
  void draw_bar(double /*fraction*/, std::string_view /*caption*/) override {}
  bool is_terminal() const override { return true; }

  /// One look at the lease by a chief that is starting. It looks again until it knows what to do.
  void await_lease(std::optional<Step> from_step, LeaseWatch watch);
  /// Runs `step` of a launch, which ends there if that returns an End or throws.
  void attempt(const std::function<std::optional<End>()>& step);
  std::optional<End> begin(std::optional<Step> from_step);
  void supervise(const Address& master, Term term);
  void leave_lease(const Lease& lease);
  std::shared_ptr<Process> make_process(Identity identity, const Address& master, Term term,
                                        Process::OnEnd on_end);
  std::unique_ptr<Node> make_node(Context& context);
  void on_supervisor_end(int status);
  void on_child_end(Incarnation child, int status, const std::string& cause);
  Address address_of(ReplicaName name) const;
  bool listens(ReplicaName name) const;
  const std::vector<ReplicaName>& replicas() const { return environment_.scenario.hosts[index_]; }

  Environment environment_;
  std::size_t index_;
  std::string name_;
  std::unique_ptr<DistributionStrategy> strategy_;
  std::unique_ptr<Provider> provider_;
  std::unique_ptr<Provider> faulty_provider_;
  SupervisorOptions options_;
  bool is_starting_ = false;
  /// What the masters that it has started write through.
  std::list<TermStore> term_stores_;
  std::shared_ptr<Process> supervisor_;
  std::map<Incarnation, std::shared_ptr<Process>> children_;
  std::optional<End> end_;
};

using Cluster = std::deque<Host>;

}  // namespace holdfast::sim
