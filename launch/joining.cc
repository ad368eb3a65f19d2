#include "launch/joining.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "base/text.h"
#include "job/job_file.h"
#include "launch/claim.h"
#include "master/ending.h"
#include "report/files.h"
#include "report/status.h"
#include "storage/local_store.h"

namespace holdfast {
namespace {

constexpr Duration kLookEvery = std::chrono::milliseconds(50);
constexpr Duration kLineEvery = std::chrono::seconds(5);

}  // namespace

std::variant<Contact, End> await_contact(const std::filesystem::path& model_dir, const Job& job,
                                         bool accepts_finished, Console& console) {
  const LocalStore store(model_dir);
  const std::optional<std::string> stale_result = store.read_text(kResultFile);
  const Duration patience = from_seconds(job.cluster.wait_seconds);
  const Instant began = Instant::clock::now();
  for (Duration next_line{};; std::this_thread::sleep_for(kLookEvery)) {
    std::optional<Result> result = accepts_finished ? finished_result(store, job) : std::nullopt;
    if (!result && store.read_text(kResultFile) != stale_result) result = read_result(store);
    if (result) return end_of_job(*result, false);
    // A chief removes the last run's result and contact before it writes its own contact.
    if (DirectoryLock::is_held(model_dir / kLockFile) && !store.size(kResultFile)) {
      if (std::optional<Contact> contact = read_contact(store)) return *contact;
    }

    const Duration waited = Instant::clock::now() - began;
    if (waited > patience) {
      return End{
          .exit_status = kStopped,
          .line = fmt::format("stopped: no master came to {} within {} (cluster.wait_seconds)",
                              model_dir.string(), to_string(patience))};
    }
    if (waited < next_line) continue;
    next_line += kLineEvery;
    console.say(fmt::format("waiting for a master to start in {}", model_dir.string()));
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

Seat take_seat(const std::filesystem::path& model_dir, Role role, Headcount headcount) {
  // A dynamic cluster's replicas hold no seat, and are not in the headcount.
  const Status status = read_status(LocalStore(model_dir), true).value_or(Status{});
  ReplicaName name{.role = role};
  if (role == Role::worker) name.index = headcount.workers;
  if (role == Role::ps) name.index = headcount.servers;
  for (;; ++name.index) {
    const auto listed = std::ranges::find(status.replicas, name, &ReplicaStatus::name);
    if (listed != status.replicas.end() && listed->pid != 0) continue;
    const std::string file = fmt::format("{}-{}.lock", to_string(role), name.index);
    if (auto lock = DirectoryLock::acquire(model_dir / kControlFolder / file)) {
      return {.name = name, .lock = std::move(*lock)};
    }
  }
}

}  // namespace holdfast
