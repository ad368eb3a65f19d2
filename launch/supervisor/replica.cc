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

#include "compute/cpu/cpu_device.h"
#include "compute/cuda/gpu_math.h"
#include "compute/cuda/gpus.h"
#include "core/base/awake_clock.h"
#include "core/base/memory_file.h"
#include "core/net/event_loop.h"
#include "core/storage/term_store.h"
#include "core/storage/unavailable.h"
#include "core/storage/url.h"
#include "launch/supervisor/assignment.h"
#include "launch/supervisor/async_writer.h"
#include "launch/supervisor/host.h"
#include "launch/supervisor/host_memory.h"
#include "launch/supervisor/run_info.h"
#include "launch/supervisor/strategy.h"
#include "master/master.h"
#include "ps/server.h"
#include "report/log_file.h"
#include "report/page_server.h"
#include "worker/worker.h"

namespace holdfast {
namespace {

/// Where an evaluator shares cores with training, training comes first.
constexpr int kEvaluatorNiceness = 5;
/// Less than the time that a supervisor gives its children to end.
constexpr Duration kTimeToFlush = std::chrono::milliseconds(1500);

std::unique_ptr<ModelDirectory> open_fenced(const Assignment& assignment) {
  std::unique_ptr<ModelDirectory> directory = open_model_directory(assignment.model_dir);
  if (assignment.fence) directory->set_fence(*assignment.fence);
  return directory;
}

/// Where a replica's output goes. The log and the console have an AsyncWriter each, so that one
/// that is stuck does not silence the other.
struct ReplicaOutput {
  ReplicaOutput(const Assignment& assignment, ReplicaName name, int exit_message)
      : exit_message(exit_message),
        store(open_fenced(assignment)),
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
    if (::write(exit_message, why.data(), why.size()) < 0) log("nobody was told");
    leave(kFailed);
  }

  int exit_message;
  std::unique_ptr<ModelDirectory> store;
  AsyncWriter log_writer;
  std::optional<AsyncWriter> console_writer;
  Log log;
};

// The process ends without unwinding: background tasks may still be using the node, and a slice or
// a write that nobody wants any more is not worth waiting for.
[[noreturn]] void run_node(EventLoop& loop, Node& node, ReplicaOutput& output) {
  try {
    output.leave(loop.run_until_exit(node));
  } catch (const std::exception&) {
    output.fail(message_of(std::current_exception()));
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
  if (!make_strategy(assignment.recipe)->workers_hold_state() || !plan.gpus.empty() ||
      plan.host_servers > 0 || ::sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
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

[[noreturn]] void run_worker(const Assignment& assignment, const DistributionStrategy& strategy,
                             const MakeProvider& make_provider, Context& context, EventLoop& loop,
                             ReplicaOutput& output) {
  ReplicaDevice device{.log = output.log};
  std::shared_ptr<VectorMath> math = host_math();
  std::optional<ExchangeGpu> for_exchange;
  if (const std::optional<Gpu> gpu = assignment.devices.gpu_of(assignment.identity.name.value())) {
    output.log(fmt::format("computes on {}, {}", to_string(*gpu), gpu->uuid));
    device.gpu = open_gpu(gpu->ordinal);
    device.ordinal = gpu->ordinal;
    device.holds_weights = strategy.workers_hold_state();
    if (device.holds_weights) {
      math = make_gpu_math(device.gpu, GpuQueue::compute);
      for_exchange = {.math = make_gpu_math(device.gpu, GpuQueue::exchange),
                      .ordinal = gpu->ordinal,
                      .uuid = context.config.job.cluster.nccl ? name_for_nccl(*gpu) : ""};
    }
  }
  const std::unique_ptr<Provider> provider = make_provider(assignment.recipe, device);
  const Doorbell doorbell;
  const Workload workload{
      .provider = *provider, .math = math, .clock = awake_now, .wake = [&] { doorbell.ring(); }};
  Worker worker(context, workload, strategy.worker(assignment.relay, for_exchange));
  loop.on_ring(doorbell, [&] { worker.on_woken(); });
  run_node(loop, worker, output);
}

/// The job as its chief has checked it. This host may not have read the data.
Recipe recipe_of_run(const Store& store) {
  const std::optional<std::string> text = store.read_text(kRecipeFile);
  if (!text) throw DirectoryLost(store.locate(""));
  return recipe_from_json(*text, store.locate(kRecipeFile));
}

[[noreturn]] void run_master(const Assignment& assignment, const DistributionStrategy& strategy,
                             const MakeSegmentSource& make_segment_source,
                             const ProcessConfig& config, EventLoop& loop, ReplicaOutput& output) {
  TermStore store(
      *output.store, assignment.term, assignment.identity.supervisor,
      is_url(assignment.model_dir) ? TermStore::Checks::all_but_cached : TermStore::Checks::all);
  Context context(config, loop, store, output.log);
  const RunInfo run = read_run(store).value_or(RunInfo{});
  AsyncConsole console(output.console_writer.emplace(), assignment.is_terminal);
  const auto dashboard =
      std::make_shared<Dashboard>(store, absolute_location(assignment.model_dir), output.log);
  if (!config.job.eval.images) dashboard->forget_images();
  const auto page = serve_page(assignment, *dashboard, config.timeout(), console);
  Master master(context, console,
                {.recipe = assignment.recipe,
                 .topology = strategy.make_topology(context),
                 .train_examples = run.train_examples,
                 .replica_counts = run.replica_counts,
                 .clock = unix_time,
                 .observer = dashboard,
                 .url = page ? assignment.page_url : "",
                 .segments = config.job.data.follow ? make_segment_source(config.job) : nullptr});
  loop.on_signal(SIGUSR1, [&] { master.on_save_signal(); });
  run_node(loop, master, output);
}

[[noreturn]] void run_role(const Assignment& assignment, const MakeProvider& make_provider,
                           const MakeSegmentSource& make_segment_source, const ReplicaFiles& files,
                           ReplicaOutput& output) {
  const std::unique_ptr<DistributionStrategy> strategy = make_strategy(assignment.recipe);
  const ProcessConfig config = config_for(assignment);
  NetOptions net_options = net_options_for(assignment, config, output.log);
  net_options.threads = usable_cores();
  EventLoop loop(std::move(net_options));
  const Address& address = assignment.identity.address;
  if (address.port != 0) {
    loop.accept_from({.tcp = FileDescriptor(files.tcp_listener),
                      .local = FileDescriptor(address.local.empty() ? -1 : files.local_listener),
                      .address = address});
  }

  const Role role = assignment.identity.name.value().role;
  if (role == Role::master)
    run_master(assignment, *strategy, make_segment_source, config, loop, output);
  Context context(config, loop, *output.store, output.log);
  if (role == Role::ps) {
    const std::uint32_t share = usable_cores() / std::max(assignment.devices.host_servers, 1U);
    ServerOptions options = strategy->server_options(config, share);
    options.is_short_of_memory = tables_crowd_memory;
    Server server(context, std::move(options));
    loop.on_signal(SIGTERM, [&] { server.on_terminate(); });
    run_node(loop, server, output);
  }
  run_worker(assignment, *strategy, make_provider, context, loop, output);
}

[[noreturn]] void start_replica(const MakeProvider& make_provider,
                                const MakeSegmentSource& make_segment_source,
                                const ReplicaFiles& files) {
  Assignment assignment = assignment_from_json(read_from_start(files.assignment));
  ::close(files.assignment);
  ::prctl(PR_SET_NAME, "holdfast");  // Rather than "exe".
  const ReplicaName name = assignment.identity.name.value();
  // Before any thread starts, since each has a priority of its own.
  if (name.role == Role::evaluator) ::setpriority(PRIO_PROCESS, 0, kEvaluatorNiceness);
  if (name.role == Role::worker) {
    wake_without_preempting();
    keep_to_own_cores(assignment);
  }
  assignment.identity.pid = ::getpid();
  if (name.role != Role::master) assignment.identity.processor = cpu_kind();
  if (const std::optional<Gpu> gpu = assignment.devices.gpu_of(name))
    assignment.identity.gpu = gpu->name;

  ReplicaOutput output(assignment, name, files.exit_message);
  output.log(fmt::format("{} has started", describe(assignment.identity)));
  try {
    if (name.role == Role::master) assignment.recipe = recipe_of_run(*output.store);
    run_role(assignment, make_provider, make_segment_source, files, output);
  } catch (const std::exception&) {
    output.fail(message_of(std::current_exception()));
  }
}

}  // namespace

void run_replica(const MakeProvider& make_provider, const ReplicaFiles& files,
                 const MakeSegmentSource& make_segment_source) {
  try {
    start_replica(make_provider, make_segment_source, files);
  } catch (const InputError&) {
    throw;  // No supervisor has started this process, so the files are not a replica's.
  } catch (const std::exception&) {
    // The replica has no log yet, as when it could not start a thread.
    const std::string why = message_of(std::current_exception());
    if (::write(files.exit_message, why.data(), why.size()) < 0) throw;
    std::_Exit(kFailed);
  }
}

}  // namespace holdfast
