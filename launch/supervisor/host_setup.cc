#include "launch/supervisor/host_setup.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "checkpoint/warm_start_source.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "core/storage/outage.h"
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

/// The ranks of an mpirun that has been killed take a second to follow it.
constexpr Duration kLockTimeout = 1500ms;
constexpr Duration kCheckFolderEvery = 200ms;
constexpr Duration kCheckBucketEvery = 5s;

[[noreturn]] void refuse_directory(const Store& store, const Error& error) {
  pass_on_outage(error);
  throw InputError(
      fmt::format("the model directory {} cannot be used: {}", store.locate(""), error.what()));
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

JobKey key_for(ModelDirectory& directory) {
  try {
    const std::optional<std::string> given = environment("HOLDFAST_KEY");
    return JobKey::derive(given ? *given : directory.secret(kKeyFile), directory.secret(kSaltFile));
  } catch (const Error& error) {
    refuse_directory(directory, error);
  }
}

HostSetup::HostSetup(PreparedJob job, std::string model_dir, ClusterSpec spec, Console& console)
    : job_(std::move(job)),
      spec_(std::move(spec)),
      console_(console),
      store_(open_model_directory(model_dir)),
      assignment_{.recipe = job_.recipe,
                  .train_examples = job_.train_examples,
                  .model_dir = std::move(model_dir),
                  .identity = {.incarnation = static_cast<Incarnation>(random_token()),
                               .host = own_host(),
                               .pid = ::getpid()},
                  .replica_counts = {.workers = spec_.workers, .servers = spec_.servers},
                  .table_bytes = job_.table_bytes,
                  .is_terminal = console.is_terminal(),
                  .devices = job_.devices} {
  expect(job_.recipe.model.counters.size() <= Counters().size(),
         "a provider names no more counters than there are");
}

bool HostSetup::has_role(Role role) const {
  return std::ranges::any_of(spec_.tasks, [&](const Task& task) { return task.name.role == role; });
}

// A launcher gives each run new processes. Only TF_CONFIG's are restarted one by one.
bool HostSetup::state_may_survive() const {
  if (is_under_mpirun() || is_under_torchrun()) return false;
  if (!make_strategy(job_.recipe)->workers_hold_state()) return !has_role(Role::ps);
  const auto own_workers = std::ranges::count(spec_.tasks, Role::worker,
                                              [](const Task& task) { return task.name.role; });
  const bool has_other_workers = spec_.workers == 0 || std::cmp_greater(spec_.workers, own_workers);
  return has_other_workers && !has_role(Role::ps);
}

std::optional<End> HostSetup::prepare(std::optional<Step> from_step,
                                      const std::optional<std::string>& page) {
  const std::optional<Address> wanted = parse_listen(page.value_or("0"));
  if (has_role(Role::master) && take_directory()) return prepare_as_chief(from_step, wanted);
  std::erase_if(spec_.tasks, [](const Task& task) { return task.name.role == Role::master; });
  if (std::optional<End> end = find_master(!from_step)) return end;
  assignment_.key = key_for(*store_);
  listen();
  return std::nullopt;
}

void HostSetup::prepare_as_rank(const Address& master, const JobKey& key) {
  assignment_.master = master;
  assignment_.key = key;
  listen();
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

bool HostSetup::take_directory() {
  const Instant deadline = Instant::clock::now() + kLockTimeout;
  try {
    while (!(lock_ = store_->try_lock(kLockFile, supervisor_as_lock_owner(console_)))) {
      if (spec_.master_is_contested) return false;
      if (Instant::clock::now() > deadline) break;
      std::this_thread::sleep_for(kTick);
    }
  } catch (const Error& error) {
    refuse_directory(*store_, error);
  }
  if (lock_) return true;
  throw InputError(
      fmt::format("{} is in use by a running job; use another --model-dir, end that "
                  "job with `holdfast stop`, or join it with --role worker",
                  assignment_.model_dir));
}

std::optional<End> HostSetup::prepare_as_chief(std::optional<Step> from_step,
                                               const std::optional<Address>& page) {
  const Recipe& recipe = assignment_.recipe;
  std::optional<StartupWatchdog> watchdog(std::in_place,
                                          "the model directory " + assignment_.model_dir,
                                          from_seconds(recipe.job.cluster.wait_seconds));
  if (job_.on_chief) job_.on_chief(*store_);
  DirectoryState state =
      inspect_directory(*store_, recipe, *job_.provider, from_step, job_.likely_train_examples);
  state.warnings.insert(state.warnings.end(), job_.warnings.begin(), job_.warnings.end());
  if (state.finished) {
    watchdog.reset();
    return report_finished(state);
  }
  assignment_.key = key_for(*store_);
  listen();
  if (page) reserve_page(*page);
  assignment_.master = listeners_.at({.role = Role::master}).address;
  try {
    store_->remove_leftovers();
    begin_run(*store_, recipe, *job_.provider, state,
              {.master = master(), .replica_counts = assignment_.replica_counts},
              state_may_survive(), job_.began);
    // So that the master's events come after this run's first.
    store_->flush(from_seconds(recipe.job.cluster.wait_seconds));
  } catch (const BadWarmStart&) {
    throw;
  } catch (const Error& error) {
    refuse_directory(*store_, error);
  }

  console_.say(job_.summary + make_strategy(recipe)->describe(spec_));
  for (const std::string& note : job_.notes) console_.say(note);
  if (page_port_) console_.say("watch it at " + assignment_.page_url);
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
  const bool stopped_early = result.ended_by == EndedBy::early_stopping;
  return {.line = fmt::format(
              "nothing to do, since it has already {}; a higher {} would go on from there",
              result.summary(),
              stopped_early ? "eval.patience" : "train.epochs or train.max_steps")};
}

void HostSetup::fence_directory() {
  const bool is_in_bucket = is_url(assignment_.model_dir);
  // In a bucket the chief needs no fence: it ends when it loses its lease.
  if (is_in_bucket && lock_) return;
  // Each chief writes a contact of its own. Other hosts may outlive their chief, but not the salt.
  const std::string name(lock_ ? kContactFile : kSaltFile);
  const WriteFence fence{.name = name, .text = store_->read_text(name).value_or("")};
  store_->set_fence(fence);
  if (!is_in_bucket) assignment_.fence = fence;
  options_.check_every = is_in_bucket ? kCheckBucketEvery : kCheckFolderEvery;
  options_.check_directory = [this] {
    store_->check_fence();
    if (lock_ && !lock_->is_kept()) throw DirectoryLost(store_->locate(""));
  };
}

std::optional<End> HostSetup::find_master(bool accepts_finished) {
  const Job& job = assignment_.recipe.job;
  if (!spec_.master) {
    const auto found = await_contact(*store_, job, accepts_finished, console_);
    if (const End* end = std::get_if<End>(&found)) return *end;
    assignment_.master = std::get<Contact>(found).master;
    options_.follows_contact = true;
    return std::nullopt;
  }
  assignment_.master = *spec_.master;
  // Any other result may be about to give way to a resumed run, whose chief is not here yet.
  options_.stale_result = store_->read_text(kResultFile);
  const std::optional<Result> finished = finished_result(*store_, job);
  if (finished && accepts_finished) return end_of_job(*finished, false);
  return std::nullopt;
}

void HostSetup::listen() {
  const std::unique_ptr<DistributionStrategy> strategy = make_strategy(job_.recipe);
  const bool shares_memory = assignment_.recipe.job.cluster.transport != Transport::tcp;
  for (const Task& task : spec_.tasks) {
    if (!strategy->listens(task.name.role)) continue;
    Address wanted = task.address;
    // Beside servers, only its own host's workers dial a worker.
    if (task.name.role == Role::worker && !strategy->workers_hold_state()) {
      wanted.host = kLoopback;
    }
    if (wanted.host.empty()) {
      wanted.host = is_loopback(master().host) ? master().host : assignment_.identity.host;
    }
    const Reach reach = is_loopback(wanted.host) ? Reach::loopback : Reach::everywhere;
    listeners_.emplace(task.name, listen_on(wanted, reach, shares_memory));
  }
}

void HostSetup::reserve_page(const Address& wanted) {
  page_port_ = PagePort::bind(wanted);
  assignment_.page = page_port_->address;
  assignment_.page_url = page_port_->url(assignment_.identity.host);
}

End HostSetup::serve(std::span<const int> worker_ranks) {
  fence_directory();
  for (const Task& task : spec_.tasks) options_.replicas.push_back(task.name);
  if (has_role(Role::master) && evaluates_periodically(job_.recipe.job, job_.recipe.model)) {
    options_.replicas.push_back({.role = Role::evaluator, .index = spec_.evaluators});
  }
  // These launchers end every process as soon as one returns anything but 0.
  options_.leaves_status_to_chief =
      (is_under_mpirun() || is_under_torchrun()) && !has_role(Role::master);
  End end = supervise(assignment_, job_.replica_start, *store_, options_, std::move(listeners_),
                      has_role(Role::worker) ? worker_ranks : std::span<const int>(), console_);
  if (has_role(Role::master) && (end.exit_status == kFinished || end.exit_status == kFailed)) {
    mend_report(*store_);
  }
  // A platform's chief that lost the master to worker 0 still answers for the job.
  if (spec_.tasks.empty()) {
    if (const std::optional<Result> result = read_result(*store_)) end = end_of_job(*result, true);
  }
  return end;
}

}  // namespace holdfast
