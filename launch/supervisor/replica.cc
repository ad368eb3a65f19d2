#include "launch/supervisor/replica.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "checkpoint/frozen_file.h"
#include "compute/cuda/gpu_math.h"
#include "compute/cuda/gpus.h"
#include "core/net/event_loop.h"
#include "launch/memory.h"
#include "launch/supervisor/async_writer.h"
#include "launch/supervisor/child_processes.h"
#include "launch/supervisor/host.h"
#include "master/master.h"
#include "model/model.h"
#include "ps/server.h"
#include "report/log_file.h"
#include "report/page_server.h"
#include "worker/allreduce/allreduce_strategy.h"
#include "worker/worker.h"

namespace holdfast {
namespace {

/// Where it shares cores with training, training comes first.
constexpr int kEvaluatorNiceness = 5;
/// Less than the time that a supervisor gives its children to end.
constexpr Duration kTimeToFlush = std::chrono::milliseconds(1500);

std::unique_ptr<ModelDirectory> open_fenced(const Assignment& assignment) {
  std::unique_ptr<ModelDirectory> directory = open_model_directory(assignment.model_dir);
  if (assignment.fence) directory->set_fence(*assignment.fence);
  return directory;
}

/// Where a replica's words go. The log and the console have a spool each, so that one that is stuck
/// does not silence the other.
struct ReplicaOutput {
  ReplicaOutput(const Assignment& assignment, ReplicaName name)
      : store(open_fenced(assignment)),
        log(log_writer.wrap(
            open_log(*store, fmt::format("{}-{}", to_string(name.role), name.index)))) {}

  [[noreturn]] void leave(int exit_status) {
    if (console_writer) console_writer->drain();
    log_writer.drain();
    store->flush(kTimeToFlush);
    std::_Exit(exit_status);
  }

  [[noreturn]] void fail(std::string_view why) {
    log(fmt::format("failed: {}", why));
    if (::write(kExitMessageDescriptor, why.data(), why.size()) < 0) log("nobody was told");
    leave(kFailed);
  }

  std::unique_ptr<ModelDirectory> store;
  AsyncWriter log_writer;
  std::optional<AsyncWriter> console_writer;
  Log log;
};

// The process ends without unwinding: background tasks may still be using the node, and a slice or
// a write that nobody wants any more is not worth waiting for.
[[noreturn]] void play(EventLoop& loop, Node& node, ReplicaOutput& output) {
  try {
    output.leave(loop.run_until_exit(node));
  } catch (const std::exception& error) {
    output.fail(error.what());
  }
}

/// Null if there is to be no page, or it cannot be served: the job is worth more.
std::unique_ptr<PageServer> serve_page(const Assignment& assignment, const Dashboard& dashboard,
                                       Duration timeout, Console& console) {
  if (!assignment.page) return nullptr;
  try {
    return std::make_unique<PageServer>(*assignment.page, [&dashboard, timeout](auto path) {
      return answer_from(dashboard, path, timeout);
    });
  } catch (const Error& error) {
    console.complain(fmt::format("warning: {}; report.html is still written", error.what()));
    return nullptr;
  }
}

/// A worker that the server's answer wakes would otherwise take the server's core, and the workers
/// not yet answered would wait for its whole slice. A policy that the user chose stays.
void wake_without_preempting() {
  const sched_param no_priority{};
  if (::sched_getscheduler(0) == SCHED_OTHER) ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

/// All-reduce workers wake each other and then update, and the kernel tends to queue the one that
/// is woken behind its waker. So workers that exactly fill their cores each keep to their own.
void keep_to_own_cores(const Assignment& assignment) {
  const TrainSpec& train = assignment.recipe.job.train;
  const DevicePlan& plan = assignment.devices;
  cpu_set_t allowed{};
  if (train.strategy != Strategy::allreduce || !plan.gpus.empty() || plan.host_servers > 0 ||
      ::sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
      std::cmp_not_equal(CPU_COUNT(&allowed), plan.host_workers * train.threads)) {
    return;
  }
  const auto rank = (assignment.identity.name.value().index + plan.rank_shift) % plan.host_workers;
  cpu_set_t own{};
  for (int core = 0, seen = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed) && seen++ / train.threads == rank) CPU_SET(core, &own);
  }
  ::sched_setaffinity(0, sizeof own, &own);
}

/// NCCL takes one GPU for two if NCCL_HOSTID says that they are on two hosts.
std::string name_for_nccl(const Gpu& gpu) {
  return gpu.uuid + environment("NCCL_HOSTID").value_or("");
}

[[noreturn]] void work(const Assignment& assignment, Context& context, EventLoop& loop,
                       ReplicaOutput& output) {
  const ProcessConfig& config = context.config;
  Workload workload{.open_data =
                        [&](Split split) {
                          return open_dataset(config.job, split, assignment.recipe.train_files);
                        },
                    .clock = [] { return Instant(Instant::clock::now()); }};
  std::optional<ModelGpu> for_model;
  std::optional<ExchangeGpu> for_seat;
  if (const std::optional<Gpu> gpu = assignment.devices.gpu_of(assignment.identity.name.value())) {
    output.log(fmt::format("computes on {}, {}", to_string(*gpu), gpu->uuid));
    for_model = {
        .gpu = open_gpu(gpu->ordinal), .holds_weights = config.is_allreduce(), .log = output.log};
    workload.prefetches = true;
    if (config.is_allreduce()) {
      workload.math = make_gpu_math(for_model->gpu, GpuQueue::compute);
      for_seat = {.math = make_gpu_math(for_model->gpu, GpuQueue::exchange),
                  .ordinal = gpu->ordinal,
                  .uuid = config.job.cluster.nccl ? name_for_nccl(*gpu) : ""};
    }
  }
  workload.make_model = [&] {
    return make_trainable(config.job, read_frozen(*output.store, config.layout), for_model);
  };
  Worker worker(context, std::move(workload),
                AllReduceStrategy::maker(context, assignment.relay, for_seat));
  play(loop, worker, output);
}

[[noreturn]] void take_role(const Assignment& assignment, ReplicaOutput& output) {
  const ProcessConfig config = config_for(assignment);
  EventLoop loop(net_options_for(assignment, config, output.log));
  Context context(config, loop, *output.store, output.log);
  const Address& address = assignment.identity.address;
  if (address.port != 0) {
    loop.accept_from(
        {.tcp = FileDescriptor(kTcpListenerDescriptor),
         .local = FileDescriptor(address.local.empty() ? -1 : kLocalListenerDescriptor),
         .address = address});
  }

  const Role role = assignment.identity.name.value().role;
  if (role == Role::master) {
    AsyncConsole console(output.console_writer.emplace(), assignment.is_terminal);
    const auto dashboard = std::make_shared<Dashboard>(
        *output.store, absolute_location(assignment.model_dir), output.log);
    if (!config.job.eval.images) dashboard->forget_images();
    const auto page = serve_page(assignment, *dashboard, config.timeout(), console);
    Master master(context, console,
                  {.train_files = assignment.recipe.train_files,
                   .train_rows = assignment.recipe.train_rows,
                   .train_examples = assignment.train_examples,
                   .replica_counts = assignment.replica_counts,
                   .clock = unix_time,
                   .observer = dashboard,
                   .url = page ? assignment.page_url : ""});
    loop.on_signal(SIGUSR1, [&] { master.on_save_signal(); });
    play(loop, master, output);
  }
  if (role == Role::ps) {
    // In async mode the workers do not wait for it, and leave no core idle.
    const std::uint32_t share = usable_cores() / std::max(assignment.devices.host_servers, 1U);
    Server server(context, tables_crowd_memory, config.job.train.mode == Mode::sync ? share : 1);
    loop.on_signal(SIGTERM, [&] { server.on_terminate(); });
    play(loop, server, output);
  }
  work(assignment, context, loop, output);
}

}  // namespace

void run_replica() {
  Assignment assignment = assignment_from_json(read_from_start(kAssignmentDescriptor));
  ::close(kAssignmentDescriptor);
  ::prctl(PR_SET_NAME, "holdfast");  // Rather than "exe".
  const ReplicaName name = assignment.identity.name.value();
  // Before any thread starts, since each has a priority of its own.
  if (name.role == Role::evaluator) ::setpriority(PRIO_PROCESS, 0, kEvaluatorNiceness);
  if (name.role == Role::worker) {
    wake_without_preempting();
    keep_to_own_cores(assignment);
  }
  assignment.identity.pid = ::getpid();
  if (name.role != Role::master)
    assignment.identity.processor = assignment.devices.processor_of(name);

  ReplicaOutput output(assignment, name);
  output.log(fmt::format("{} has started", describe(assignment.identity)));
  try {
    take_role(assignment, output);
  } catch (const std::exception& error) {
    output.fail(error.what());
  }
}

}  // namespace holdfast
