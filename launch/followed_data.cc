#include "launch/followed_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include <set>
#include <utility>
#include "core/base/awake_clock.h"
#include "core/base/text.h"
#include "core/job/job_file.h"
#include "core/provider/arrival_queue.h"
#include "data/listing.h"
#include "data/patterns.h"
#include "data/segments.h"
#include "fault/record.h"
#include "launch/stored_job.h"
#include "launch/supervisor/startup_watchdog.h"
#include "model/warm_start/source.h"

namespace holdfast {
namespace {

/// What is wrong with its data is for the job's own checks to say, with all their other findings.
Inspection::Verdict verdict_on(SegmentSource& source, const Arrival& arrival) try {
  return source.inspect(arrival).verdict;
} catch (const InputError&) {
  return Inspection::Verdict::ready;
}

void require_evaluation_elsewhere(const Job& job, const FolderScan& scan) {
  if (job.data.eval.empty() || job.data.allow_leaks) return;
  for (const ListedFile& file :
       find_files(*make_files(), "data.eval", job.data.eval, job.data).files) {
    const auto holds_it = [&](const Arrival& arrival) {
      return file.path == arrival.path || file.path.starts_with(arrival.path + "/");
    };
    if (std::ranges::none_of(scan.arrivals, holds_it)) continue;
    throw InputError(printable(fmt::format(
        "data.eval: {} would be trained on, since data.train follows its folder; move it",
        file.path)));
  }
}

}  // namespace

std::optional<Recipe> resume_features(Job& job, const std::optional<std::string>& model_dir) {
  std::optional<Recipe> saved =
      model_dir ? recipe_of_saved_work(*model_dir, job.cluster) : std::nullopt;
  if (!saved) return std::nullopt;
  const Job& before = saved->job;
  if (!before.data.follow) {
    throw InputError(
        fmt::format("{} holds a job without data.follow; use a new model directory, and go on from "
                    "those weights with init.from",
                    *model_dir));
  }
  // Other features are refused later, by their keys.
  if (!changes_of_features(before, job).empty()) return saved;
  for (std::size_t index = 0; index < job.features.size(); ++index)
    job.features[index].learnt = before.features[index].learnt;
  job.data.table.learnt_decimals = before.data.table.learnt_decimals;
  if (job.model.positive.empty()) job.model.positive = before.model.positive;
  job.data.train.listing = before.data.train.listing;
  return saved;
}

void require_unseen_segments(const Job& job) {
  if (job.init.from.empty() || job.data.allow_leaks) return;
  const WarmStartSource source = open_source_of(job);
  const std::optional<Recipe> recipe = recipe_of(source);
  if (!recipe) return;
  const std::optional<Manifest>& manifest = source.weights.manifest();
  const SegmentList list = manifest ? segment_list_from_json(manifest->segments)
                                    : read_record(*source.directory).segments;
  const std::uint64_t passed = manifest ? manifest->progress.epoch : list.passed;
  std::set<std::string> trained;
  if (const auto& listing = recipe->job.data.train.listing; listing && !recipe->job.data.follow) {
    for (const ListedFile& file : decode_listing(*listing).files) trained.insert(file.path);
  }
  for (const Arrival& arrival : watch_segments(job)->scan().arrivals) {
    const auto taken = list.taken.find(arrival.id);
    const auto inside = trained.lower_bound(arrival.path + "/");
    const bool was_followed = taken != list.taken.end() && taken->second.stamp == arrival.stamp &&
                              taken->second.number < passed;
    if (!was_followed && !trained.contains(arrival.path) &&
        (inside == trained.end() || !inside->starts_with(arrival.path + "/")))
      continue;
    throw InputError(printable(
        fmt::format("init.from was trained on {}, which this job would score as new and train on "
                    "again; move the old segments away, or set data.allow_leaks = true",
                    arrival.path)));
  }
}

std::string first_segment(const Job& job, double began, const Log& say) {
  const std::unique_ptr<SegmentSource> source = watch_segments(job);
  const std::string where = printable(fmt::format("{}", fmt::join(job.data.train.patterns, ", ")));
  const Duration settle = from_seconds(job.data.settle_seconds);
  ArrivalQueue queue(settle, began);
  bool has_checked_evaluation = false;
  for (std::optional<std::string> said;; std::this_thread::sleep_for(source->poll_interval())) {
    const StartupWatchdog watchdog("the files of data.train",
                                   from_seconds(job.cluster.wait_seconds));
    const Instant from = awake_now();
    const FolderScan scan = source->scan();
    if (!scan.arrivals.empty() && !std::exchange(has_checked_evaluation, true))
      require_evaluation_elsewhere(job, scan);
    queue.see(scan.arrivals, from, awake_now());
    while (const Arrival* next = queue.next()) {
      const Inspection::Verdict verdict = verdict_on(*source, *next);
      if (verdict == Inspection::Verdict::ready) return next->path;
      queue.set_aside(next->id, verdict == Inspection::Verdict::still_written ? awake_now() + settle
                                                                              : Instant::max());
    }
    if (queue.size() > 0) continue;
    const std::string hint =
        scan.unmarked.empty() ? ""
                              : printable(fmt::format("; {} has no _SUCCESS yet", scan.unmarked));
    if (!say)
      throw InputError(
          fmt::format("data.train: there is no segment to check in {}{}", where, hint));
    if (std::exchange(said, hint) != hint)
      say(fmt::format("waiting for the first segment in {}{}", where, hint));
  }
}

}  // namespace holdfast
