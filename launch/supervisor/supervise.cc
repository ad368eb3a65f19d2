#include "launch/supervisor/supervise.h"

#include <fmt/core.h>

#include <csignal>

#include "collectives/mpi_relay.h"
#include "core/net/event_loop.h"
#include "launch/supervisor/async_writer.h"
#include "launch/supervisor/child_processes.h"
#include "launch/supervisor/failure_file.h"
#include "launch/supervisor/startup_watchdog.h"
#include "report/log_file.h"

namespace holdfast {

SupervisorExit supervise(const Assignment& assignment, const ReplicaStart& replica_start,
                         ModelDirectory& directory, LeaseStore& leases, SupervisorOptions options,
                         Ports& ports, std::span<const int> worker_ranks, Console& console) {
  const ReplicaName first = assignment.identity.is_chief || options.replicas.empty()
                                ? ReplicaName{.role = Role::master}
                                : options.replicas.front();
  AsyncWriter log_writer;
  AsyncWriter console_writer;
  AsyncConsole async_console(console_writer, console.is_terminal());
  const Log log = log_writer.wrap(
      open_log(directory, fmt::format("supervisor-{}-{}", to_string(first.role), first.index)));
  const ProcessConfig config = config_for(assignment);
  EventLoop loop(net_options_for(assignment, config, log));
  Context context(config, loop, directory, log);
  std::optional<MpiRelay> relay;
  Assignment for_children = assignment;
  if (!worker_ranks.empty()) {
    for_children.relay =
        relay.emplace(worker_ranks, net_options_for(assignment, config, log)).address();
  }
  ChildProcesses children(std::move(for_children), replica_start, ports, async_console);
  Supervisor supervisor(context, leases, children, async_console, std::move(options));

  loop.on_signal(SIGCHLD, [&] {
    for (const Exit& exit : children.reap()) supervisor.on_exit(exit);
  });
  loop.on_signal(SIGTERM, [&] { supervisor.on_stop_signal(SIGTERM); });
  loop.on_signal(SIGINT, [&] { supervisor.on_stop_signal(SIGINT); });
  loop.on_signal(SIGUSR1, [&] { supervisor.on_save_signal(); });
  loop.on_signal(SIGTSTP, [&] { children.suspend(); });
  // Under nohup SIGHUP is ignored, and stays so.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) {
    loop.on_signal(SIGHUP, [&] { supervisor.on_stop_signal(SIGTERM); });
  }
  const int status = loop.run_until_exit(supervisor);
  if (status == kStopped && !supervisor.was_dismissed()) note_failure(supervisor.last_word().line);
  if (relay) {
    const StartupWatchdog watchdog("MPI to end", config.wait_limit());
    relay.reset();
  }
  return {.end = supervisor.last_word(), .lease = supervisor.lease_to_leave()};
}

}  // namespace holdfast
