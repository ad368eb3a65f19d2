#include "launch/supervisor/startup_watchdog.h"

#include <fmt/core.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include "core/base/awake_clock.h"
#include "core/base/exit_status.h"
#include "core/base/text.h"
#include "launch/supervisor/failure_file.h"
#include "report/cadence.h"
#include "report/console.h"

namespace holdfast {
namespace {

void watch(const std::stop_token& stop, const std::string& subject, Duration timeout) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  const auto is_stopped_within = [&](Duration time) {
    return never.wait_for(lock, stop, time, [&] { return stop.stop_requested(); });
  };
  for (Duration waited = kLineEvery;; waited += kLineEvery) {
    if (wait_awake(kLineEvery, is_stopped_within)) return;
    if (waited >= timeout) abandon_wait("no answer from " + subject, timeout);
    StandardConsole(false).say(fmt::format("waiting {} for {}; the job stops at {}",
                                           to_string(waited), subject, to_string(timeout)));
  }
}

}  // namespace

StartupWatchdog::StartupWatchdog(std::string subject, Duration timeout)
    : thread_(watch, std::move(subject), timeout) {}

void abandon_wait(std::string_view what, Duration timeout) {
  const std::string line =
      fmt::format("stopped after {} (cluster.wait_seconds): {}", to_string(timeout), what);
  StandardConsole(false).fail(line);
  note_failure(line);
  std::_Exit(kStopped);
}

}  // namespace holdfast
