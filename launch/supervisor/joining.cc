#include "launch/supervisor/joining.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "core/base/awake_clock.h"
#include "core/base/text.h"
#include "core/job/job_file.h"
#include "core/storage/file_names.h"
#include "core/storage/lease_watch.h"
#include "core/storage/outage.h"
#include "core/storage/process_mark.h"
#include "launch/supervisor/assignment.h"
#include "launch/supervisor/claim.h"
#include "launch/supervisor/failure_file.h"
#include "launch/supervisor/host.h"
#include "launch/supervisor/startup_watchdog.h"
#include "master/result_writer.h"
#include "report/cadence.h"
#include "report/status.h"

namespace holdfast {
namespace {

/// A waiting task pauses for a quarter of the time that it has waited, within these bounds.
constexpr Duration kShortestPause = std::chrono::milliseconds(50);
constexpr Duration kLongestPause = std::chrono::seconds(2);

std::optional<Contact> current_contact(const ModelDirectory& store) {
  // A chief removes the last run's result, and writes its run, before it names its master.
  const std::optional<Lease> lease = live_lease(store);
  if (!lease || !lease->master || store.size(kResultFile)) return std::nullopt;
  const std::optional<RunInfo> run = read_run(store);
  return run ? std::optional(Contact{.lease = *lease, .run = *run}) : std::nullopt;
}

}  // namespace

std::variant<Contact, End> await_contact(const ModelDirectory& store, const Job& job,
                                         bool accepts_finished, Console& console,
                                         KeyRequest* request) {
  const std::optional<std::string> stale_result = store.read_text(kResultFile);
  const Duration timeout = from_seconds(job.cluster.wait_seconds);
  const Instant began = awake_now();
  const Duration shortest = std::max(kShortestPause, store.lease_length() / 40);
  for (Cadence lines;;) {
    std::optional<Result> result = accepts_finished ? finished_result(store, job) : std::nullopt;
    if (!result && store.read_text(kResultFile) != stale_result) result = read_result(store);
    if (result) return end_of_job(*result, false);
    std::optional<Contact> contact = current_contact(store);
    if (contact && request != nullptr) {
      if (contact->run.key_mark == 0)
        throw InputError(
            fmt::format("the job in {} has a HOLDFAST_KEY; set the same here", store.locate("")));
      contact->key = request->poll(contact->run.key_mark);
    }
    if (contact && (request == nullptr || contact->key)) return *contact;

    const Duration waited = awake_now() - began;
    if (waited > timeout) {
      const std::string line =
          fmt::format("stopped: no master came to {} within {} (cluster.wait_seconds)",
                      store.locate(""), to_string(timeout));
      note_failure(line);
      return End{.exit_status = kStopped, .line = line};
    }
    if (lines.is_due(began + waited)) {
      console.say(fmt::format(fmt::runtime(contact ? "waiting for the key of the job in {}"
                                                   : "waiting for a master to start in {}"),
                              store.locate("")));
    }
    std::this_thread::sleep_for(std::max(shortest, std::min(waited / 4, kLongestPause)));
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

ReplicaSlot take_slot(LeaseStore& store, Role role, ReplicaCounts replica_counts) {
  // A dynamic cluster's replicas reserve nothing, and are not in `replica_counts`.
  const Status status = read_status(store, true).value_or(Status{});
  ReplicaName name{.role = role};
  if (role == Role::worker) name.index = replica_counts.workers;
  if (role == Role::ps) name.index = replica_counts.servers;
  for (;; ++name.index) {
    const auto listed = std::ranges::find(status.replicas, name, &ReplicaStatus::name);
    if (listed != status.replicas.end() && listed->pid != 0) continue;
    Lease slot{.folder = fmt::format("{}/{}-{}", kSlotsFolder, to_string(role), name.index),
               .holder = static_cast<Incarnation>(random_token()),
               .host = own_host(),
               .process = own_process_mark()};
    const std::optional<Lease> last = read_lease(store, slot.folder);
    if (last && last->state != Lease::State::released &&
        is_marked_process_alive(last->process).value_or(true))
      continue;
    slot.term = successor(last ? last->term : Term::none);
    if (claim_lease(store, slot))
      return {.name = name, .reservation = std::make_unique<HeldLease>(store, slot)};
  }
}

}  // namespace holdfast
