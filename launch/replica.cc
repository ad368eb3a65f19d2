#include "launch/replica.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "compute/cpu/vector.h"
#include "launch/child_processes.h"
#include "master/master.h"
#include "model/model.h"
#include "net/event_loop.h"
#include "ps/server.h"
#include "report/log_file.h"
#include "worker/worker.h"

namespace holdfast {
namespace {

/// Where it shares cores with training, training comes first.
constexpr int kEvaluatorNiceness = 5;
/// Less than the time that a supervisor gives its children to end.
constexpr Duration kTimeToFlush = std::chrono::milliseconds(1500);

[[noreturn]] void leave(Store& store, int exit_status) {
  store.flush(kTimeToFlush);
  std::_Exit(exit_status);
}

[[noreturn]] void fail(Store& store, const Log& log, std::string_view why) {
  log(fmt::format("failed: {}", why));
  if (::write(kLastWordsDescriptor, why.data(), why.size()) < 0) log("nobody was told");
  leave(store, kFailed);
}

// The process ends without unwinding: background tasks may still be using the node, and a slice or
// a write that nobody wants any more is not worth waiting for.
[[noreturn]] void play(EventLoop& loop, Node& node, Store& store, const Log& log) {
  try {
    leave(store, loop.run_until_exit(node));
  } catch (const std::exception& error) {
    fail(store, log, error.what());
  }
}

[[noreturn]] void take_role(const Assignment& assignment, Store& store, const Log& log) {
  const Charter charter = charter_for(assignment);
  EventLoop loop(net_options_for(assignment, charter, log));
  Context context(charter, loop, store, log);
  const Address& address = assignment.identity.address;
  if (address.port != 0) {
    loop.accept_from(
        {.tcp = FileDescriptor(kTcpListenerDescriptor),
         .local = FileDescriptor(address.local.empty() ? -1 : kLocalListenerDescriptor),
         .address = address});
  }

  const Role role = assignment.identity.name.value().role;
  if (role == Role::master) {
    StandardConsole console(assignment.is_terminal);
    Master master(context, console,
                  {.train_files = assignment.recipe.train_files,
                   .train_examples = assignment.train_examples,
                   .headcount = assignment.headcount,
                   .clock = unix_time});
    loop.on_signal(SIGUSR1, [&] { master.on_save_signal(); });
    play(loop, master, store, log);
  }
  if (role == Role::ps) {
    Server server(context);
    loop.on_signal(SIGTERM, [&] { server.on_terminate(); });
    play(loop, server, store, log);
  }
  Worker worker(context,
                {.open_data = [&](Split split) { return open_dataset(charter.job, split); },
                 .make_model = [&] { return make_trainable(charter.job); }});
  play(loop, worker, store, log);
}

}  // namespace

void run_replica() {
  Assignment assignment = assignment_from_json(read_from_start(kAssignmentDescriptor));
  ::close(kAssignmentDescriptor);
  ::prctl(PR_SET_NAME, "holdfast");  // Rather than "exe".
  const ReplicaName name = assignment.identity.name.value();
  // Before any thread starts, since each has a priority of its own.
  if (name.role == Role::evaluator) ::setpriority(PRIO_PROCESS, 0, kEvaluatorNiceness);
  assignment.identity.pid = ::getpid();
  if (name.role != Role::master) assignment.identity.processor = cpu_kind();

  const std::unique_ptr<ModelDirectory> directory = open_model_directory(assignment.model_dir);
  const Log log = open_log(*directory, fmt::format("{}-{}", to_string(name.role), name.index));
  log(fmt::format("{} has started", describe(assignment.identity)));
  try {
    take_role(assignment, *directory, log);
  } catch (const std::exception& error) {
    fail(*directory, log, error.what());
  }
}

}  // namespace holdfast
