#include "launch/outages.h"

#include <fmt/core.h>

#include <atomic>

#include "core/base/awake_clock.h"
#include "core/base/exit_status.h"
#include "core/base/text.h"
#include "core/job/job_file.h"
#include "core/storage/cloud/http.h"
#include "core/storage/outage.h"
#include "launch/supervisor/failure_file.h"

namespace holdfast {
namespace {

ClusterOptions cluster_options_of(const TrainOptions& options) {
  if (options.provided) return options.provided->job.cluster;
  return options.job_file ? load_job(*options.job_file, options.overrides).cluster
                          : ClusterOptions{};
}

}  // namespace

void wait_out_outages(const TrainOptions& options, const std::function<void()>& step) {
  const Instant began = awake_now();
  const std::atomic<bool> never_cancelled = false;
  for (std::optional<Backoff> pauses;;) {
    try {
      return step();
    } catch (const Outage& outage) {
      const Duration limit = from_seconds(cluster_options_of(options).wait_seconds);
      if (!pauses) pauses.emplace(began + limit - awake_now(), never_cancelled);
      if (!pauses->pause()) throw;
      StandardConsole(false).complain(
          fmt::format("warning: {}; trying again until {} have passed (cluster.wait_seconds)",
                      outage.what(), to_string(limit)));
    }
  }
}

End stop_at_outage(const std::function<End()>& part) {
  try {
    return part();
  } catch (const Outage& outage) {
    note_failure(outage.what());
    return {.exit_status = kStopped, .line = fmt::format("stopped: {}", outage.what())};
  }
}

}  // namespace holdfast
