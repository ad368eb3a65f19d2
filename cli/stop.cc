#include <fmt/core.h>

#include <thread>

#include "cli/commands.h"
#include "core/base/awake_clock.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "core/storage/lease_watch.h"
#include "launch/stop_request.h"
#include "launch/supervisor/joining.h"
#include "report/cadence.h"
#include "report/job_status.h"

namespace holdfast {
namespace {

constexpr Duration kLookForEndEvery = std::chrono::milliseconds(25);

Duration wait_limit_of(const Store& store) {
  const bool has_job = store.size(kRecipeFile).has_value();
  return from_seconds((has_job ? job_to_join(store, {}).cluster : ClusterOptions{}).wait_seconds);
}

}  // namespace

int stop_command(const std::string& model_dir, CommandOutput& output) {
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(model_dir);
  ModelDirectory& store = *directory;
  const auto say_state = [&](std::string_view opening) {
    const Status status = status_of(store);
    output.say(fmt::format("{}{}: {}", opening, to_string(status.state), status.activity));
  };
  const auto is_running = [&] { return live_lease(store).has_value(); };
  if (status_of(store).state != JobState::running && !is_running()) {
    say_state("nothing to stop; the job is ");
    return kFinished;
  }

  output.say("asking the job to save and stop");
  const Duration timeout = wait_limit_of(store);
  const Instant began = awake_now();
  for (Cadence lines(began + kLineEvery); is_running();
       std::this_thread::sleep_for(kLookForEndEvery)) {
    request_stop(store);
    const Duration waited = awake_now() - began;
    if (waited > timeout) {
      throw Error(fmt::format("the job in {} has not stopped after {} (cluster.wait_seconds)",
                              model_dir, to_string(timeout)));
    }
    if (lines.is_due(began + waited)) say_state("still ");
  }
  say_state("");
  return kFinished;
}

}  // namespace holdfast
