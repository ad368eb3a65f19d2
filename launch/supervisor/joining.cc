#include "launch/supervisor/joining.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "core/base/text.h"
#include "core/job/job_file.h"
#include "core/storage/file_names.h"
#include "core/storage/outage.h"
#include "launch/supervisor/assignment.h"
#include "launch/supervisor/claim.h"
#include "launch/supervisor/failure_file.h"
#include "launch/supervisor/startup_watchdog.h"
#include "master/result_writer.h"
#include "report/cadence.h"
#include "report/status.h"

namespace holdfast {
namespace {

constexpr Duration kLookForJobEvery = std::chrono::milliseconds(50);

std::optional<Contact> current_contact(const ModelDirectory& store) {
  // A chief removes the last run's result and contact before it writes its own contact.
  if (!store.is_held(kLockFile) || store.size(kResultFile)) return std::nullopt;
  return read_contact(store);
}

}  // namespace

std::variant<Contact, End> await_contact(const ModelDirectory& store, const Job& job,
                                         bool accepts_finished, Console& console) {
  const std::optional<std::string> stale_result = store.read_text(kResultFile);
  const Duration timeout = from_seconds(job.cluster.wait_seconds);
  const Instant began = Instant::clock::now();
  for (Cadence lines;; std::this_thread::sleep_for(kLookForJobEvery)) {
    std::optional<Result> result = accepts_finished ? finished_result(store, job) : std::nullopt;
    if (!result && store.read_text(kResultFile) != stale_result) result = read_result(store);
    if (result) return end_of_job(*result, false);
    if (std::optional<Contact> contact = current_contact(store)) return *contact;

    const Duration waited = Instant::clock::now() - began;
    if (waited > timeout) {
      const std::string line =
          fmt::format("stopped: no master came to {} within {} (cluster.wait_seconds)",
                      store.locate(""), to_string(timeout));
      note_failure(line);
      return End{.exit_status = kStopped, .line = line};
    }
    if (!lines.is_due(began + waited)) continue;
    console.say(fmt::format("waiting for a master to start in {}", store.locate("")));
  }
}

Job job_to_join(const Store& store, const std::optional<Job>& given) {
  const std::optional<std::string> text = store.read_text(kRecipeFile);
  if (!text) {
    throw InputError(fmt::format("{} holds no job to join; name the job file to wait for one",
                                 store.locate("")));
  }
  Job job = recipe_from_json(*text, store.locate(kRecipeFile)).job;
  if (!given) return job;
  try {
    require_resumable(job, *given);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} runs another job: {}, or join without a job file",
                                 store.locate(""), error.what()));
  }
  // Where the paths are the same, the job's own listing stays.
  if (given->data.train != job.data.train) job.data.train = given->data.train;
  if (!job.data.eval.empty() && !given->data.eval.empty() && given->data.eval != job.data.eval) {
    job.data.eval = given->data.eval;
  }
  return job;
}

std::optional<RunningJob> find_running(const std::string& model_dir, const Job& own) {
  const StartupWatchdog watchdog("the model directory " + model_dir,
                                 from_seconds(own.cluster.wait_seconds));
  try {
    const std::unique_ptr<ModelDirectory> store = open_model_directory(model_dir);
    if (!current_contact(*store)) return std::nullopt;
    Job job = job_to_join(*store, own);
    if (digest_of(job) != digest_of(own)) return std::nullopt;
    return RunningJob{.job = std::move(job), .has_trained = read_record(*store).began.has_value()};
  } catch (const Error& error) {
    pass_on_outage(error);
    return std::nullopt;  // The checks, or the master, say what is wrong.
  }
}

LockOwner supervisor_as_lock_owner(Console& console) {
  return {.say = [&console](std::string_view line) { console.say(line); },
          .on_loss =
              [&console](std::string_view why) {
                console.complain(fmt::format(
                    "stopped: {}; the same command resumes from the last checkpoint", why));
                note_failure(why);
                std::_Exit(kStopped);  // The supervisor's children die with it.
              }};
}

ReplicaSlot take_slot(ModelDirectory& store, Role role, ReplicaCounts replica_counts,
                      Console& console) {
  // A dynamic cluster's replicas take no lock, and are not in `replica_counts`.
  const Status status = read_status(store, true).value_or(Status{});
  ReplicaName name{.role = role};
  if (role == Role::worker) name.index = replica_counts.workers;
  if (role == Role::ps) name.index = replica_counts.servers;
  for (;; ++name.index) {
    const auto listed = std::ranges::find(status.replicas, name, &ReplicaStatus::name);
    if (listed != status.replicas.end() && listed->pid != 0) continue;
    const std::string file =
        fmt::format("{}/{}-{}.lock", kControlFolder, to_string(role), name.index);
    if (auto lock = store.try_lock(file, supervisor_as_lock_owner(console))) {
      return {.name = name, .lock = std::move(lock)};
    }
  }
}

}  // namespace holdfast
