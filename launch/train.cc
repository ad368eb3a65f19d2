#include "launch/train.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/job/job_file.h"
#include "core/net/sealed_box.h"
#include "core/storage/outage.h"
#include "core/storage/unavailable.h"
#include "launch/chaos_orders.h"
#include "launch/gpu_defaults.h"
#include "launch/host_job.h"
#include "launch/launchers/mpi_world.h"
#include "launch/launchers/mpirun.h"
#include "launch/launchers/numbered_task.h"
#include "launch/launchers/strategy_choice.h"
#include "launch/outages.h"
#include "launch/platforms/platform.h"
#include "launch/preflight.h"
#include "launch/stored_job.h"
#include "launch/supervisor/build_id.h"
#include "launch/supervisor/claim.h"
#include "launch/supervisor/failure_file.h"
#include "launch/supervisor/host.h"
#include "launch/supervisor/host_setup.h"
#include "launch/supervisor/joining.h"
#include "launch/supervisor/startup_watchdog.h"
#include "report/json.h"

namespace holdfast {
namespace {

Job read_job(const TrainOptions& options) {
  if (options.provided) return follow_chaos_orders(options.provided->job, model_dir_of(options));
  if (!options.job_file) throw InputError("name a job file: holdfast train JOB --model-dir DIR");
  const std::string model_dir = model_dir_of(options);
  return follow_chaos_orders(load_job_for(model_dir, *options.job_file, options.overrides),
                             model_dir);
}

PreparedJob prepare_checked(const TrainOptions& options, const CheckedJob& checked,
                            const ClusterSpec& spec) {
  PreparedJob prepared = checked.prepare(spec);
  if (options.on_prepared) options.on_prepared(prepared);
  return prepared;
}

/// Checks the job for this host, of whose tasks `spec` is this supervisor's part.
PreparedJob prepare_job(const TrainOptions& options, Job job, const Needs& needs,
                        const ClusterSpec& spec) {
  if (!options.provided) return prepare_checked(options, check_job(std::move(job), needs), spec);
  PreparedJob prepared = options.provided->check(job, needs);
  prepared.devices.rank_shift = local_rank_shift(spec.tasks);
  return prepared;
}

GpuCensus host_gpus(const TrainOptions& options, const Job& job) {
  return options.provided ? options.provided->gpus : gpus_for(job);
}

bool has_master(const ClusterSpec& spec) {
  return std::ranges::any_of(spec.tasks,
                             [](const Task& task) { return task.name.role == Role::master; });
}

bool is_chief(const ClusterSpec& spec) { return !spec.master_is_contested && has_master(spec); }

/// Runs `part` as the supervisor that answers for the job, and then uploads what the job leaves.
template <class Part>
End run_as_chief(const TrainOptions& options, const std::string& model_dir, Console& console,
                 const Part& part) {
  ArtifactUploader uploader(model_dir, options.destinations, console);
  End end = part();
  return stop_at_outage([&] {
    uploader.finish(end.exit_status);
    return end;
  });
}

/// For any other supervisor, which answers for the job if it is left to.
End upload_if_answering(const TrainOptions& options, const std::string& model_dir, Console& console,
                        End end) {
  if (!end.is_answer) return end;
  return stop_at_outage(
      [&] { return run_as_chief(options, model_dir, console, [&] { return end; }); });
}

/// Throws what the chief will, if the directory is not for this job. A launcher may leave the
/// other tasks to wait for a master that never comes.
void share_refusal(const PreparedJob& job, const std::string& model_dir,
                   std::optional<Step> from_step) {
  const StartupWatchdog watchdog("the model directory " + model_dir,
                                 from_seconds(job.recipe.job.cluster.wait_seconds));
  const std::unique_ptr<ModelDirectory> store = open_model_directory(model_dir);
  try {
    inspect_directory(*store, job.recipe, *job.provider, from_step, job.likely_train_examples);
  } catch (const InputError&) {
    // The chief may have been writing, and a true refusal lasts.
    inspect_directory(*store, job.recipe, *job.provider, from_step, job.likely_train_examples);
  }
}

/// For a host that comes, or comes back, to a job that is under way.
PreparedJob check_latecomer(const TrainOptions& options, RunningJob running, Needs needs,
                            Console& console) {
  try {
    return prepare_job(options, running.job, needs, needs.replicas);
  } catch (const InputError& problem) {
    // A platform would fail the job for this host's refusal, and lost evaluation files are not
    // worth the training.
    if (!running.has_trained || std::erase(needs.splits, Split::eval) == 0) throw;
    PreparedJob checked = prepare_job(options, std::move(running.job), needs, needs.replicas);
    console.complain(fmt::format("warning: this host cannot evaluate: {}", problem.what()));
    return checked;
  }
}

End supervise_host(PreparedJob job, const std::string& model_dir, const ClusterSpec& spec,
                   std::optional<Step> from_step, Console& console,
                   const std::optional<std::string>& listen) {
  HostSetup host(std::move(job), model_dir, spec, console);
  try {
    if (const std::optional<End> end = host.prepare(from_step, listen)) return *end;
  } catch (const Unavailable& outage) {
    pass_on_outage(outage);
    if (is_chief(spec)) throw;
    note_failure(outage.what());
    return {.exit_status = kStopped, .line = fmt::format("stopped: {}", outage.what())};
  }
  // Only a start is tried again: a job that has run may have been told to stop.
  return stop_at_outage([&] { return host.serve(); });
}

End check_and_supervise(const TrainOptions& options, Job job, const std::string& model_dir,
                        const ClusterSpec& spec, std::optional<Step> from_step, Console& console,
                        const std::optional<std::string>& listen = {}) {
  const Needs needs{.splits = splits_read_by(spec.tasks), .replicas = spec, .model_dir = model_dir};
  std::optional<RunningJob> running = is_chief(spec) ? std::nullopt : find_running(model_dir, job);
  PreparedJob checked = running ? check_latecomer(options, std::move(*running), needs, console)
                                : prepare_job(options, std::move(job), needs, spec);
  if (!is_chief(spec) && !running && numbered_task()) share_refusal(checked, model_dir, from_step);
  return supervise_host(std::move(checked), model_dir, spec, from_step, console, listen);
}

End join(const TrainOptions& options, const std::string& model_dir, Role role, Console& console) {
  check_model_dir(model_dir);
  const std::unique_ptr<ModelDirectory> store = open_model_directory(model_dir);
  const bool has_job = options.job_file || !options.overrides.empty();
  const std::optional<Job> given = has_job ? std::optional(read_job(options)) : std::nullopt;
  const auto found =
      await_contact(*store, given ? *given : job_to_join(*store, {}), !options.from_step, console);
  if (const End* end = std::get_if<End>(&found)) return *end;

  Job job = job_to_join(*store, given);
  const ReplicaSlot slot = take_slot(*store, role, std::get<Contact>(found).run.replica_counts);
  console.say("joining as " + to_string(slot.name));
  return check_and_supervise(options, std::move(job), model_dir, {.tasks = {{.name = slot.name}}},
                             {}, console, options.listen);
}

/// Runs `step` on every rank, and returns what each made of it. If one fails, the first that did
/// throws its error and the others get nothing: the user reads one message, not one for each rank.
template <class Step>
std::optional<std::vector<Json>> agree(const MpiWorld& world, const Step& step) {
  std::exception_ptr error;
  std::string own;
  try {
    own = dump(step());
  } catch (const Error&) {
    error = std::current_exception();
  }
  std::vector<Json> answers;
  for (const std::string& answer : world.all_gather(own)) {
    if (answer.empty() && answers.size() == world.rank()) std::rethrow_exception(error);
    if (answer.empty()) return std::nullopt;
    answers.push_back(Json::parse(answer));
  }
  return answers;
}

/// What a rank does after the ranks have met.
struct Rendezvous {
  std::optional<MpiWorld> world;
  /// Each worker's rank. Empty unless the workers all-reduce over MPI.
  std::vector<int> worker_ranks;
  std::string model_dir;
  bool is_chief = false;
  /// Nothing for a rank that joins a running job, or has nothing to do.
  std::optional<HostSetup> host;
  std::optional<End> end = End{};
};

/// How many GPUs the workers among the greeting ranks see between them; 0 if one sees none.
std::uint32_t gpus_among(std::span<const Json> rank_infos, std::span<const Rank> ranks) {
  std::set<std::string> uuids;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (ranks[rank].role.value_or(Role::worker) != Role::worker) continue;
    const std::vector<std::string> own = rank_infos[rank].at("gpus");
    if (own.empty()) return 0;
    uuids.insert(own.begin(), own.end());
  }
  return static_cast<std::uint32_t>(uuids.size());
}

/// Whether the job's blocks could ever go over MPI.
bool may_use_mpi(const ClusterOptions& cluster) {
  return cluster.transport == Transport::mpi ||
         (cluster.transport == Transport::automatic && !cluster.encrypt);
}

void require_use_for_mpi(const Job& job, std::span<const Rank> ranks) {
  if (job.cluster.transport != Transport::mpi) return;
  if (ranks.empty() || job.train.strategy != Strategy::allreduce) {
    throw InputError(R"(cluster.transport = "mpi" is for all-reduce under mpirun, )"
                     "in the ranks' first job");
  }
  if (job.cluster.encrypt &&
      std::ranges::count(ranks, ranks.front().host, &Rank::host) < std::ssize(ranks)) {
    throw InputError(R"(MPI does not encrypt, so cluster.transport = "mpi" on several hosts needs )"
                     "cluster.encrypt = false");
  }
}

/// A step to `agree` on. Ranks of other builds may differ in all that they say after it.
Json require_one_build(std::span<const Json> rank_infos) {
  const auto build_of = [&](std::size_t rank) {
    return fmt::format("rank {} on {} runs build {}", rank, rank_infos[rank].value("host", "?"),
                       rank_infos[rank].value("build", "?"));
  };
  for (std::size_t rank = 0; rank < rank_infos.size(); ++rank) {
    if (rank_infos[rank].value("build", "") == rank_infos[0].value("build", "")) continue;
    throw InputError(fmt::format("{} of Holdfast, and {}; install the same one on every host",
                                 build_of(rank), build_of(0)));
  }
  return {};
}

/// The master's address and the job's key, in a box for each rank: MPI does not encrypt.
Json seal_setup(const HostSetup& chief, std::span<const Json> rank_infos) {
  const std::string setup = dump({{"master", chief.master()}, {"key", chief.key().to_hex()}});
  Json boxes = Json::array();
  for (const Json& rank : rank_infos) {
    boxes.push_back(seal(setup, rank.at("public_key").get<std::string>()));
  }
  return boxes;
}

void meet_ranks(const TrainOptions& options, Console& console, Rendezvous& rendezvous) {
  std::optional<Job> job;
  std::exception_ptr bad_job;
  try {
    wait_out_outages(options, [&] { job = read_job(options); });
    settle_strategy(*job, options.cluster.servers, false);
  } catch (const Error&) {
    bad_job = std::current_exception();
  }
  const bool wants_mpi = job && may_use_mpi(job->cluster);
  const MpiWorld& world =
      rendezvous.world.emplace(from_seconds((job ? job->cluster : ClusterOptions{}).wait_seconds),
                               wants_mpi ? MpiWorld::Use::training : MpiWorld::Use::meeting);
  const std::optional<Role> role = options.cluster.role;
  GpuCensus census;
  const BoxRecipient recipient;
  const auto rank_infos = agree(world, [&] {
    rendezvous.model_dir = model_dir_of(options);
    if (job && role.value_or(Role::worker) == Role::worker) census = host_gpus(options, *job);
    Json uuids = Json::array();
    for (const Gpu& gpu : census.gpus) uuids.push_back(gpu.uuid);
    return Json{{"host", own_host()},
                {"role", role ? to_string(*role) : ""},
                {"gpus", uuids},
                {"build", std::string(build_id())},
                {"public_key", recipient.public_key()}};
  });
  if (!rank_infos || !agree(world, [&] { return require_one_build(*rank_infos); })) return;
  std::vector<Rank> ranks;
  for (const Json& rank : *rank_infos) {
    ranks.push_back(
        {.host = rank.at("host"), .role = parse_role(rank.at("role").get<std::string>())});
  }
  const std::optional<std::size_t> chief = chief_among(ranks);
  if (!chief) return rendezvous.end.reset();
  rendezvous.is_chief = world.rank() == *chief;

  const auto check = [&] {
    suit_gpus(*job, options.cluster, gpus_among(*rank_infos, ranks), rendezvous.model_dir);
    require_use_for_mpi(*job, ranks);
    const ClusterSpec spec = rank_cluster(*job, options.cluster, ranks, world.rank());
    const Needs needs{.splits = splits_read_by(spec.tasks),
                      .replicas = host_cluster(*job, options.cluster, ranks, world.rank()),
                      .model_dir = rendezvous.model_dir,
                      .gpu_tasks = spec.tasks};
    rendezvous.host.emplace(prepare_job(options, *job, needs, spec), rendezvous.model_dir, spec,
                            console);
    return Json(rendezvous.host->probe_directory());
  };
  const auto marks = agree(world, [&] {
    if (bad_job) std::rethrow_exception(bad_job);
    Json mark;
    wait_out_outages(options, [&] { mark = check(); });
    return mark;
  });
  if (!marks) return;

  const auto setups = agree(world, [&] {
    if (world.rank() != *chief) return Json();
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      if (marks->at(rank) == marks->at(*chief)) continue;
      throw InputError(
          fmt::format("rank {} on {} does not share the model directory {} with rank {} on {}; put "
                      "it on a mount or in a bucket that all hosts have",
                      rank, ranks[rank].host, rendezvous.model_dir, *chief, ranks[*chief].host));
    }
    if (std::optional<End> end = rendezvous.host->prepare(options.from_step, options.listen)) {
      rendezvous.end = std::move(end);
      return Json();
    }
    return seal_setup(*rendezvous.host, *rank_infos);
  });
  if (!setups || setups->at(*chief).is_null()) return;
  rendezvous.end.reset();
  const bool has_relays = world.can_train() && job.value().train.strategy == Strategy::allreduce;
  for (std::size_t rank = 0; rank < ranks.size() && has_relays; ++rank) {
    if (ranks[rank].role.value_or(Role::worker) == Role::worker) {
      rendezvous.worker_ranks.push_back(static_cast<int>(rank));
    }
  }
  if (world.rank() == *chief) return;
  const Json setup =
      Json::parse(recipient.open(setups->at(*chief).at(world.rank()).get<std::string>()));
  rendezvous.host->prepare_as_rank(
      setup.at("master"), JobKey::from_hex(setup.at("key").get<std::string>()), options.listen);
}

End run_rank(const TrainOptions& options, Rendezvous& rendezvous, Console& console) {
  if (rendezvous.worker_ranks.size() > 1) {
    rendezvous.world->end_meeting();
    return rendezvous.host->serve(rendezvous.worker_ranks);
  }
  rendezvous.world.reset();
  if (rendezvous.end) return *rendezvous.end;
  if (rendezvous.host) return rendezvous.host->serve();
  return join(options, rendezvous.model_dir, options.cluster.role.value(), console);
}

End train_as_rank(const TrainOptions& options, Console& console) {
  Rendezvous rendezvous;
  meet_ranks(options, console, rendezvous);
  const auto part = [&] { return run_rank(options, rendezvous, console); };
  // An end with no line means that another rank has refused the job, and reports why.
  const bool answers = rendezvous.is_chief && !(rendezvous.end && rendezvous.end->line.empty());
  return answers ? run_as_chief(options, rendezvous.model_dir, console, part)
                 : upload_if_answering(options, rendezvous.model_dir, console, part());
}

/// Numbered tasks often share one output, where the job's last line should stand once.
End without_echo(End end, const std::string& model_dir) {
  const std::optional<Result> result = read_result(*open_model_directory(model_dir));
  if (result && (result->exit_status == kFinished ? end.exit_status == kFinished
                                                  : result->summary() == end.line))
    end.line.clear();
  return end;
}

bool has_configured_cluster() {
  try {
    return described_cluster().config.cluster.has_value();
  } catch (const InputError&) {
    return false;  // The cluster is read again where the error can be reported once.
  }
}

End train_as_task(const TrainOptions& options, Console& console) {
  const ClusterFlags& flags = options.cluster;
  const auto [cluster_text, config] = described_cluster();
  const std::string model_dir = model_dir_of(options);
  if (!config.cluster && flags.role && flags.role != Role::master) {
    return upload_if_answering(options, model_dir, console,
                               join(options, model_dir, *flags.role, console));
  }
  Job job = read_job(options);
  require_use_for_mpi(job, {});
  const std::optional<TaskNumber> of_launcher = numbered_task(flags);
  const std::optional<TaskNumber> number = options.number ? options.number : of_launcher;
  if (!number && !config.cluster) {
    return run_as_chief(options, model_dir, console, [&] {
      if (options.provided) {
        const ClusterSpec spec = settle_local_job(job, flags, model_dir, options.provided->gpus);
        return check_and_supervise(options, job, model_dir, spec, options.from_step, console,
                                   options.listen);
      }
      const auto [checked, spec] = check_local_job(job, flags, model_dir);
      return supervise_host(prepare_checked(options, checked, spec), model_dir, spec,
                            options.from_step, console, options.listen);
    });
  }
  const ClusterSpec spec =
      config.cluster ? settle_configured_job(job, flags, cluster_text, model_dir)
                     : settle_numbered_job(job, flags, *number, model_dir, host_gpus(options, job));
  const auto part = [&] {
    return check_and_supervise(options, std::move(job), model_dir, spec, options.from_step, console,
                               options.listen);
  };
  if (has_master(spec)) return run_as_chief(options, model_dir, console, part);
  End end = upload_if_answering(options, model_dir, console, part());
  if (!of_launcher || end.is_answer) return end;
  return stop_at_outage([&] { return without_echo(end, model_dir); });
}

}  // namespace

bool launcher_counts_workers() {
  return is_under_mpirun() || has_configured_cluster() || numbered_task();
}

void refuse_usage(const InputError& mistake) {
  const auto refuse = [&]() -> Json { throw mistake; };
  if (!can_start_mpi() || has_configured_cluster()) refuse();
  // Ranks with a good command line take this for the answer to their greeting.
  agree(MpiWorld(from_seconds(ClusterOptions{}.wait_seconds)), refuse);
}

End train(const TrainOptions& options, Console& console) {
  widen_default_binding();
  const LauncherWatch launcher_watch;
  return stop_at_outage([&] {
    // MPI starts only once in a process, so ranks repeat single steps.
    if (can_start_mpi() && !has_configured_cluster()) return train_as_rank(options, console);
    End end;
    wait_out_outages(options, [&] { end = train_as_task(options, console); });
    return end;
  });
}

}  // namespace holdfast
