#include "launch/preflight.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/awake_clock.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/net/job_key.h"
#include "core/storage/file_names.h"
#include "core/storage/model_directory.h"
#include "core/storage/outage.h"
#include "core/storage/url.h"
#include "data/listing.h"
#include "data/patterns.h"
#include "data/segments.h"
#include "launch/followed_data.h"
#include "launch/memory.h"
#include "launch/stored_job.h"
#include "launch/supervisor/host.h"
#include "launch/supervisor/replica.h"
#include "launch/supervisor/startup_watchdog.h"
#include "model/provider/builtin_provider.h"
#include "model/provider/positive_class.h"
#include "model/provider/training_checks.h"
#include "model/warm_start/seen_rows.h"
#include "model/warm_start/warm_start.h"
#include "report/cadence.h"
#include "report/console.h"
#include "report/event.h"

namespace holdfast {
namespace {

/// Throws InputError if the listed files differ here: equal paths may hold other data on each host.
void require_listed_content(const std::string& encoded) {
  const Listing listed = decode_listing(encoded);
  Listing found = listed;
  digest_files(*make_files(), "data.train", found);
  if (found.digest() == listed.digest()) return;
  throw InputError(printable("this host's data.train files differ from the master's: " +
                             describe_changes(listed, found)));
}

/// What a model is allowed to do, but is seldom meant to.
void warn_of_model(const Job& job, const ModelSummary& model, std::vector<std::string>& warnings) {
  if (job.init.from.empty() && !model.layout.frozen.empty()) {
    warnings.push_back(fmt::format(
        "there is no init.from, so {} will keep their first values, such as {}",
        counted(model.layout.frozen.size(), "frozen tensor"), model.layout.frozen.front().name));
  }
}

}  // namespace

Log watch_survey(Duration timeout) {
  return [timeout, began = awake_now(), has_warned = false](std::string_view line) mutable {
    const Duration waited = awake_now() - began;
    if (waited >= timeout) abandon_wait(line, timeout);
    StandardConsole console(false);
    if (waited < stall_after(timeout) || std::exchange(has_warned, true)) return console.say(line);
    console.complain(fmt::format("warning: {}; the job stops at {} (cluster.wait_seconds)", line,
                                 to_string(timeout)));
  };
}

std::uint64_t digest_eval_data(const Job& job) {
  if (!job.data.has_eval()) return 0;
  // A holdout cannot change when a job is resumed, so a constant will do.
  constexpr std::uint64_t kOfHoldout = 1;
  if (is_held_out(job.data)) return kOfHoldout;
  const std::string key = key_of(job.data, Split::eval);
  const Source& source = job.data.eval;
  const std::unique_ptr<Files> files = make_files();
  Listing listing = source.listing
                        ? decode_listing(*source.listing)
                        : Listing{.files = find_files(*files, key, source, job.data).files};
  if (!listing.files.empty()) digest_files(*files, key, listing);
  return listing.digest();
}

std::unique_ptr<Provider> CheckedJob::provider() const { return make_builtin_provider(job); }

Recipe CheckedJob::recipe() const {
  return {.job = job,
          .model = provider()->describe(),
          .train_files = data.train_files,
          .eval_digest = eval_digest,
          .train_rows = data.train_rows};
}

PreparedJob CheckedJob::prepare(const ClusterSpec& spec) const {
  return {.recipe = recipe(),
          .provider = provider(),
          .replica_start = {{.program = std::string(kThisProgram),
                             .arguments = {"holdfast", "replica"}}},
          .train_examples = data.train_examples,
          .likely_train_examples = data.likely_train_examples,
          .table_bytes = table_bytes,
          .devices = {.gpus = gpus.gpus,
                      .rank_shift = local_rank_shift(spec.tasks),
                      .host_workers = host_workers,
                      .host_servers = host_servers},
          .began = began,
          .summary = summary(),
          .notes = notes(),
          .warnings = data.warnings};
}

void run_builtin_replica() {
  run_replica(
      [](const Recipe& recipe, const ReplicaDevice& device) {
        std::optional<ModelGpu> gpu;
        if (device.gpu)
          gpu = {.gpu = device.gpu, .holds_weights = device.holds_weights, .log = device.log};
        return make_builtin_provider(recipe.job, std::move(gpu));
      },
      {}, watch_segments);
}

std::string CheckedJob::summary() const {
  std::string text = counted(model.parameter_count, "parameter");
  if (!model.layout.tables.empty()) text += " and " + counted(model.layout.tables.size(), "table");
  if (data.train_examples > 0) text += ", " + counted(data.train_examples, "example");
  if (job.train.mode == Mode::async) {
    return fmt::format("{}, async batches of {} from {}", text, job.train.batch_size,
                       counted(job.train.slices, "lane"));
  }
  return fmt::format("{}, batches of {} in {}", text, job.train.batch_size,
                     counted(job.train.slices, "slice"));
}

std::vector<std::string> CheckedJob::notes() const {
  constexpr std::size_t kShown = 12;
  std::vector<std::string> lines = data.notes;
  for (const FeatureSpec& feature : job.features) {
    if (!feature.learnt || feature.learnt->names.empty()) continue;
    std::span<const std::string> names = feature.learnt->names;
    if (is_boxes(feature)) names = names.first(class_count(feature));
    if (is_calendar(feature)) {
      lines.push_back(fmt::format("features.{}: its dates are written {}", feature.name,
                                  fmt::join(names, " or ")));
      continue;
    }
    lines.push_back(fmt::format("features.{}: {} classes: {}{}", feature.name,
                                with_commas(names.size()),
                                fmt::join(names.first(std::min(names.size(), kShown)), ", "),
                                names.size() > kShown ? ", ..." : ""));
  }
  lines.insert(lines.end(), inheritance.begin(), inheritance.end());
  if (!model.layout.tables.empty()) {
    lines.push_back(
        fmt::format("a server on this host may spend {} on tables (cluster.ps_memory_gb)",
                    in_bytes(table_bytes)));
  }
  if (job.data.follow) {
    lines.push_back(
        printable(fmt::format("following {}: each segment is scored, trained on once, and saved",
                              fmt::join(job.data.train.patterns, ", "))));
  } else if (!job.data.has_eval()) {
    lines.emplace_back("no data.eval or data.holdout, so the model will not be evaluated");
  }
  if (!device_note.empty()) lines.push_back(device_note);
  return lines;
}

std::vector<Split> splits_read_by(const std::vector<Task>& tasks) {
  const auto has = [&](Role role) {
    return std::ranges::any_of(tasks, [&](const Task& task) { return task.name.role == role; });
  };
  if (has(Role::master) || has(Role::worker)) return {Split::train, Split::eval};
  return has(Role::evaluator) ? std::vector{Split::eval} : std::vector<Split>{};
}

namespace {

CheckedJob check_listed_job(Job job, const Needs& needs) {
  CheckedJob checked{.job = std::move(job), .began = unix_time()};
  const Duration timeout = from_seconds(checked.job.cluster.wait_seconds);
  const auto adopted = checked.job.data.train.listing;
  std::vector<std::string> problems;
  const auto attempt = [&](const auto& check) {
    try {
      check();
    } catch (const InputError& error) {
      problems.emplace_back(error.what());
    }
  };
  const auto check_model = [&] {
    checked.model = describe_model(checked.job);
    require_sound_training(checked.job);
    require_memory(checked.job, checked.model, needs.replicas);
    checked.table_bytes = memory_for_shards(checked.job, checked.model, needs.replicas);
  };

  attempt(check_model);
  const auto count_of = [&](Role role) {
    return static_cast<std::uint32_t>(std::ranges::count(
        needs.replicas.tasks, role, [](const Task& task) { return task.name.role; }));
  };
  checked.host_servers = count_of(Role::ps);
  checked.host_workers = count_of(Role::worker);
  const bool has_workers = checked.host_workers > 0;
  if (has_workers) {
    checked.gpus = needs.gpus ? *needs.gpus : gpus_for(checked.job);
    attempt([&] { require_device(checked.job, checked.gpus); });
  }
  if (needs.model_dir) {
    const StartupWatchdog watchdog("the model directory " + *needs.model_dir, timeout);
    attempt([&] { check_model_dir(*needs.model_dir); });
  }
  if (problems.empty()) {
    const StartupWatchdog watchdog("the model directory, or init.from", timeout);
    attempt([&] {
      checked.inheritance = inherit(checked.job, needs.model_dir, !needs.splits.empty());
    });
  }
  if (problems.empty() && needs.model_dir && !needs.splits.empty() && !checked.job.data.follow) {
    const std::optional<Job> last = stored_job(*needs.model_dir, checked.job.cluster);
    if (last) checked.job.data.train.last_listing = last->data.train.listing;
  }
  checked.data = survey_data(checked.job, needs.splits, watch_survey(timeout), std::move(problems));
  // The model must also fit the classes that the survey has found.
  check_model();
  warn_of_model(checked.job, checked.model, checked.data.warnings);
  if (adopted && !checked.data.train_files.empty()) {
    const StartupWatchdog watchdog("the files of data.train", timeout);
    require_listed_content(*adopted);
  }
  if (std::ranges::count(needs.splits, Split::train) > 0) {
    const StartupWatchdog watchdog("the files of data.train", timeout);
    settle_positive_class(checked.job);
  }
  if (std::ranges::count(needs.splits, Split::eval) > 0) {
    const StartupWatchdog watchdog("the evaluation data, or init.from", timeout);
    if (!checked.inheritance.empty())
      require_unseen_evaluation(checked.recipe(), checked.data.eval_rows);
    checked.eval_digest = digest_eval_data(checked.job);
  }
  if (has_workers) {
    drop_unfit_gpus(checked.job, needs.gpu_tasks.value_or(needs.replicas.tasks), checked.gpus);
    require_device(checked.job, checked.gpus);
    checked.device_note = describe_devices(checked.job, checked.gpus, needs.replicas.workers);
  }
  return checked;
}

/// It is checked as a job of its first segment, or if it has begun, without any training data.
CheckedJob check_followed_job(Job job, Needs needs) {
  const double began = unix_time();
  const std::vector<std::string> patterns = job.data.train.patterns;
  const bool is_running = job.data.train.listing != nullptr;
  const std::optional<Recipe> saved = resume_features(job, needs.model_dir);
  if (std::erase(needs.splits, Split::train) > 0 && saved) {
    // Only to find a wrong path now.
    const StartupWatchdog watchdog("the files of data.train",
                                   from_seconds(job.cluster.wait_seconds));
    watch_segments(job)->scan();
  }
  if (!saved && !is_running) {
    // These need no data, and so should not wait for any.
    describe_model(job);
    if (needs.model_dir) check_model_dir(*needs.model_dir);
    const Log say = [](std::string_view line) { StandardConsole(false).say(line); };
    job.data.train.patterns = {first_segment(job, began, say)};
    needs.splits.insert(needs.splits.begin(), Split::train);
  }
  CheckedJob checked = check_listed_job(std::move(job), needs);
  checked.job.data.train.patterns = patterns;
  if (!checked.inheritance.empty() && !is_running) require_unseen_segments(checked.job);
  checked.began = began;
  checked.data.train_files = followed_stamps();
  checked.data.train_examples = 0;
  if (saved) checked.data.train_rows = saved->train_rows;
  return checked;
}

}  // namespace

CheckedJob check_job(Job job, const Needs& needs) {
  const bool follows = job.data.follow && !needs.splits.empty();
  return follows ? check_followed_job(std::move(job), needs)
                 : check_listed_job(std::move(job), needs);
}

void check_model_dir(const std::string& model_dir) {
  if (model_dir.empty()) throw InputError("--model-dir is empty");
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(model_dir);
  try {
    directory->check_usable();
    // A bucket does not say who may write to it.
    if (is_url(model_dir)) probe_writing(*directory);
  } catch (const Error& error) {
    pass_on_outage(error);
    throw InputError(
        fmt::format("the model directory {} cannot be used: {}", model_dir, error.what()));
  }
}

}  // namespace holdfast
