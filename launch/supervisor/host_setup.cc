#include "launch/supervisor/host_setup.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "checkpoint/warm_start_source.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/storage/draft.h"
#include "core/storage/file_names.h"
#include "core/storage/outage.h"
#include "core/storage/process_mark.h"
#include "core/storage/term_store.h"
#include "core/storage/unavailable.h"
#include "core/storage/url.h"
#include "launch/supervisor/host.h"
#include "launch/supervisor/joining.h"
#include "launch/supervisor/scoring.h"
#include "launch/supervisor/startup_watchdog.h"
#include "launch/supervisor/strategy.h"
#include "launch/supervisor/supervise.h"
#include "master/result_writer.h"
#include "report/dashboard.h"
#include "report/event.h"

namespace holdfast {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCheckFolderEvery = 200ms;
constexpr Duration kCheckBucketEvery = 5s;

[[noreturn]] void refuse_directory(const Store& store, const Error& error) {
  pass_on_outage(error);
  throw InputError(
      fmt::format("the model directory {} cannot be used: {}", store.locate(""), error.what()));
}

std::optional<JobKey> key_or_refuse(ModelDirectory& directory) {
  try {
    return key_for(directory);
  } catch (const Error& error) {
    refuse_directory(directory, error);
  }
}

/// For a chief that reports the result, though the master had no link to it at the end.
void forget_missed_failure(Store& store) {
  try {
    if (store.size(kMissedFailureFile)) store.remove(kMissedFailureFile);
  } catch (const Error&) {
    return;  // The next run reports it again.
  }
}

void mend_report(Store& store) {
  try {
    close_report(store);
  } catch (const Error&) {
    return;  // The job's last line is for its own outcome.
  }
}

}  // namespace

void probe_writing(Store& store) {
  const std::string probe = fmt::format("{}/probe-{:x}", kControlFolder, random_token());
  store.write_text(probe, "probe\n", Durability::synced);
  store.remove(probe);
}

HostSetup::HostSetup(PreparedJob job, std::string model_dir, ClusterSpec spec, Console& console)
    : job_(std::move(job)),
      spec_(std::move(spec)),
      console_(console),
      store_(open_model_directory(model_dir)),
      leases_(open_lease_store(model_dir)),
      assignment_{.recipe = job_.recipe,
                  .model_dir = std::move(model_dir),
                  .identity = {.incarnation = static_cast<Incarnation>(random_token()),
                               .host = own_host(),
                               .pid = ::getpid()},
                  .chief = spec_.master,
                  .lease_length = store_->lease_length(),
                  .table_bytes = job_.table_bytes,
                  .is_terminal = console.is_terminal(),
                  .devices = job_.devices} {
  expect(job_.recipe.model.counters.size() <= Counters().size(),
         "a provider names no more counters than there are");
  for (const Task& task : spec_.tasks) {
    if (task.name.role != Role::master) options_.replicas.push_back(task.name);
  }
  options_.lease = {.holder = assignment_.identity.incarnation,
                    .host = assignment_.identity.host,
                    .process = own_process_mark(),
                    .length = assignment_.lease_length};
  options_.run = {.job_digest = config_for(assignment_).hello.job_digest,
                  .replica_counts = {.workers = spec_.workers, .servers = spec_.servers},
                  .evaluator = spec_.evaluators,
                  .train_examples = job_.train_examples};
  options_.can_evaluate = has_role(Role::master) || has_role(Role::worker);
}

bool HostSetup::has_role(Role role) const {
  return std::ranges::any_of(spec_.tasks, [&](const Task& task) { return task.name.role == role; });
}

bool HostSetup::others_may_survive() { return !is_under_mpirun() && !is_under_torchrun(); }

std::optional<End> HostSetup::prepare(std::optional<Step> from_step,
                                      const std::optional<std::string>& page) {
  const std::optional<Address> wanted = parse_listen(page.value_or("0"));
  if (has_role(Role::master)) {
    const std::optional<ChiefLease> claimed = take_directory(from_step);
    assignment_.identity.is_chief = claimed || !spec_.master_is_contested;
    if (claimed) return prepare_as_chief(*claimed, from_step, wanted);
  }
  if (std::optional<End> end = find_master(!from_step)) return end;
  listen(wanted);
  return std::nullopt;
}

void HostSetup::prepare_as_rank(const Address& master, const JobKey& key,
                                const std::optional<std::string>& page) {
  assignment_.master = master;
  use_key(key, !key_or_refuse(*store_));
  listen(parse_listen(page.value_or("0")));
}

void HostSetup::use_key(const JobKey& key, bool is_exchanged) {
  assignment_.key = key;
  if (!is_exchanged) return;
  options_.run.key_mark = mark_of(key);
  options_.answer_key_requests = [this] { answer_key_requests(*store_, assignment_.key); };
}

JobKey HostSetup::key_for_new_run(bool may_have_survivors) {
  const std::optional<RunInfo> last = may_have_survivors ? read_run(*store_) : std::nullopt;
  if (last && last->key_mark != 0) {
    KeyRequest request(*store_);
    // A supervisor that misses its master looks into the directory several times in this span.
    const Duration patience = std::max(from_seconds(job_.recipe.job.cluster.timeout_seconds),
                                       assignment_.lease_length / 2);
    console_.say(fmt::format("waiting up to {} for any host of the last run that is still alive",
                             to_string(patience)));
    for (Duration waited{}; waited < patience; waited += kCheckFolderEvery) {
      std::this_thread::sleep_for(kCheckFolderEvery);
      if (const std::optional<JobKey> key = request.poll(last->key_mark)) return *key;
    }
  }
  return JobKey::derive(random_hex(JobKey::kSize), store_->secret(kSaltFile));
}

std::uint64_t HostSetup::probe_directory() {
  try {
    probe_writing(*store_);
    return hash_text(store_->secret(kSaltFile));
  } catch (const Error& error) {
    pass_on_outage(error);
    throw InputError(fmt::format("the model directory {} cannot be used on {}: {}",
                                 store_->locate(""), assignment_.identity.host, error.what()));
  }
}

std::optional<ChiefLease> HostSetup::take_directory(std::optional<Step> from_step) {
  const auto joins = [&](const Lease& lease) {
    return spec_.master_is_contested ||
           (others_may_survive() &&
            should_rejoin(*store_, lease, options_.run.job_digest, from_step));
  };
  try {
    return claim_as_chief(*store_, options_.lease, joins, console_);
  } catch (const DirectoryInUse&) {
    throw;
  } catch (const Error& error) {
    refuse_directory(*store_, error);
  }
}

std::optional<End> HostSetup::prepare_as_chief(const ChiefLease& claimed,
                                               std::optional<Step> from_step,
                                               const std::optional<Address>& page) {
  lease_.emplace(*leases_, claimed.own).keep_renewing();
  TermStore store(*store_, claimed.own.term, claimed.own.holder);
  const Recipe& recipe = assignment_.recipe;
  std::optional<StartupWatchdog> watchdog;
  const auto watch = [&] {
    watchdog.emplace("the model directory " + assignment_.model_dir,
                     from_seconds(recipe.job.cluster.wait_seconds));
  };
  watch();
  if (const std::optional<Result> failure = take_missed_failure(store, recipe);
      failure && !from_step && others_may_survive()) {
    console_.say("the job has failed while this chief was away; the same command resumes it");
    return end_of_job(*failure, true);
  }
  if (job_.on_chief) job_.on_chief(*store_);
  DirectoryState state =
      inspect_directory(*store_, recipe, *job_.provider, from_step, job_.likely_train_examples);
  state.warnings.insert(state.warnings.end(), job_.warnings.begin(), job_.warnings.end());
  if (state.finished) {
    watchdog.reset();
    return report_finished(state);
  }
  const std::optional<JobKey> key = key_or_refuse(*store_);
  listen(page);
  assignment_.term = claimed.own.term;
  ports_->open_page();
  try {
    const bool has_remote_holders =
        others_may_survive() &&
        leaves_state_to_others(recipe, options_.replicas, options_.run.replica_counts);
    const bool had_company = has_remote_holders || claimed.earlier_supervisors > 1;
    // The wait for a survivor's key has a deadline of its own.
    watchdog.reset();
    use_key(key ? *key : key_for_new_run(state.was_cut_off && had_company), !key);
    watch();
    store_->remove_leftovers();
    begin_run(store, claimed.own.term, recipe, *job_.provider, state, options_.run,
              has_remote_holders, job_.began);
    // So that the master's events come after this run's first.
    store_->flush(from_seconds(recipe.job.cluster.wait_seconds));
  } catch (const BadWarmStart&) {
    throw;
  } catch (const Error& error) {
    refuse_directory(*store_, error);
  }

  console_.say(job_.summary + make_strategy(recipe)->describe(spec_));
  for (const std::string& note : job_.notes) console_.say(note);
  if (ports_->page()) console_.say("watch it at " + ports_->page()->url(assignment_.identity.host));
  for (const std::string& warning : state.warnings) console_.complain("warning: " + warning);
  if (const Progress& origin = state.origin; origin.step > 0) {
    const bool is_over = is_finished(origin.step, origin.epoch, recipe.job.train);
    console_.say(fmt::format("resuming from the checkpoint of step {}{}", origin.step,
                             is_over ? ", which leaves no step to train" : ""));
  }
  return std::nullopt;
}

End HostSetup::report_finished(const DirectoryState& state) {
  Result result = state.finished.value();
  if (state.has_other_scores)
    score_again(*store_, assignment_.recipe, *job_.provider, result, console_);
  std::string_view limit = assignment_.recipe.job.data.follow
                               ? "train.max_segments or train.max_steps"
                               : "train.epochs or train.max_steps";
  if (result.ended_by == EndedBy::early_stopping) limit = "eval.patience";
  return {.line = fmt::format(
              "nothing to do, since it has already {}; a higher {} would go on from there",
              result.summary(), limit),
          .is_answer = true};
}

void HostSetup::fence_directory() {
  const bool is_in_bucket = is_url(assignment_.model_dir);
  const WriteFence fence{.name = std::string(kSaltFile),
                         .text = store_->read_text(kSaltFile).value_or("")};
  store_->set_fence(fence);
  if (!is_in_bucket) assignment_.fence = fence;
  options_.check_every = is_in_bucket ? kCheckBucketEvery : kCheckFolderEvery;
  options_.check_directory = [this] { store_->check_fence(); };
}

std::optional<End> HostSetup::find_master(bool accepts_finished) {
  const Job& job = assignment_.recipe.job;
  const bool is_chief = assignment_.identity.is_chief;
  if (spec_.master && !is_chief) {
    assignment_.master = *spec_.master;
    // Any other result may be about to give way to a resumed run, whose chief is not here yet.
    options_.stale_result = store_->read_text(kResultFile);
    const std::optional<Result> finished = finished_result(*store_, job);
    if (finished && accepts_finished) return end_of_job(*finished, false);
  }
  std::optional<JobKey> key = key_or_refuse(*store_);
  const bool is_exchanged = !key;
  if (!spec_.master || is_chief || is_exchanged) {
    std::optional<KeyRequest> request;
    if (is_exchanged) request.emplace(*store_);
    const auto found =
        await_contact(*store_, job, accepts_finished, console_, request ? &*request : nullptr);
    if (const End* end = std::get_if<End>(&found)) {
      const std::optional<Result> result = is_chief ? read_result(*store_) : std::nullopt;
      return result ? end_of_job(*result, true) : *end;
    }
    const auto& [lease, run, answer] = std::get<Contact>(found);
    assignment_.master = master_address(lease, spec_.master);
    assignment_.term = lease.term;
    options_.stale_result.reset();
    if (is_exchanged) key = answer;
    if (is_chief) console_.say("rejoining the job, whose master is now on " + lease.host);
  }
  use_key(key.value(), is_exchanged);
  return std::nullopt;
}

void HostSetup::listen(const std::optional<Address>& page) {
  const auto placed = [&](Address wanted) {
    if (wanted.host.empty())
      wanted.host = is_loopback(master().host) ? master().host : assignment_.identity.host;
    return wanted;
  };
  // A master that takes over has any port, at the name by which this host's other replicas go.
  Address for_master{.host = spec_.host};
  for (const Task& task : spec_.tasks) {
    if (for_master.host.empty()) for_master.host = task.address.host;
    if (task.name.role == Role::master && lease_) for_master = task.address;
  }
  ports_.emplace(placed(for_master), page,
                 assignment_.recipe.job.cluster.transport != Transport::tcp);
  if (lease_) assignment_.master = ports_->open_master();

  const std::unique_ptr<DistributionStrategy> strategy = make_strategy(job_.recipe);
  for (const Task& task : spec_.tasks) {
    if (task.name.role == Role::master || !strategy->listens(task.name.role)) continue;
    Address wanted = task.address;
    // Beside servers, only its own host's workers dial a worker.
    if (task.name.role == Role::worker && !strategy->workers_hold_state()) wanted.host = kLoopback;
    ports_->open(task.name, placed(wanted));
  }
}

End HostSetup::serve(std::span<const int> worker_ranks) {
  fence_directory();
  if (lease_) {
    options_.lease = lease_->hand_over();
    options_.lease.master = master();
  }
  const bool is_chief = assignment_.identity.is_chief;
  // These launchers end every process as soon as one returns anything but 0.
  options_.leaves_status_to_chief = !others_may_survive() && !is_chief;
  auto [end, lease] =
      supervise(assignment_, job_.replica_start, *store_, *leases_, options_, *ports_,
                has_role(Role::worker) ? worker_ranks : std::span<const int>(), console_);
  ports_.reset();
  if (lease) {
    const HeldLease last(*leases_, *lease);
    TermStore store(*store_, lease->term, lease->holder);
    if (end.exit_status == kFinished || end.exit_status == kFailed) mend_report(store);
  }
  // A platform's chief that lost the master to worker 0 still gives the job's status.
  if (options_.replicas.empty() && !is_chief) {
    if (const std::optional<Result> result = read_result(*store_))
      end.exit_status = result->exit_status;
  }
  if ((is_chief || options_.replicas.empty()) &&
      (end.exit_status == kFailed || end.exit_status == kBadInput))
    forget_missed_failure(*store_);
  end.is_answer |= is_chief;
  return end;
}

}  // namespace holdfast
