#include "launch/claim.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/label_map.h"
#include "data/listing.h"
#include "data/survey.h"
#include "fault/catalogue.h"
#include "fault/frozen_file.h"
#include "fault/shard_file.h"
#include "job/job_file.h"
#include "launch/warm_start.h"
#include "model/export.h"
#include "model/model.h"
#include "report/event.h"
#include "report/files.h"
#include "storage/unavailable.h"

namespace holdfast {
namespace {

/// A damaged file of this kind tells nothing that a run cannot do without.
template <class Read>
auto or_nothing(const Read& read) -> decltype(read()) {
  try {
    return read();
  } catch (const Refused&) {
    throw;
  } catch (const InputError&) {
    return {};
  }
}

std::optional<Recipe> saved_recipe(const Store& store, const std::set<Step>& steps) {
  for (const Step step : std::vector(steps.rbegin(), steps.rend())) {
    try {
      return read_manifest(store, step).recipe;
    } catch (const DamagedCheckpoint&) {
      continue;
    }
  }
  const std::optional<std::string> text = store.read_text(kRecipeFile);
  if (!text) return std::nullopt;
  return or_nothing([&] { return std::optional(recipe_from_json(*text, kRecipeFile)); });
}

/// With its list of files, which a manifest leaves to the last run's recipe if it is long.
Source saved_source(const Store& store, const Recipe& saved) {
  const Source& source = saved.job.data.train;
  const auto text = source.listing ? std::nullopt : store.read_text(kRecipeFile);
  if (!text) return source;
  return or_nothing([&] { return recipe_from_json(*text, kRecipeFile).job.data.train; });
}

void require_same_job(const Store& store, const Recipe& saved, const Recipe& wanted) {
  try {
    require_resumable(saved.job, wanted.job);
    require_same_labels(saved.job, wanted.job);
    require_same_files(saved_source(store, saved), wanted.job.data.train);
    require_same_data(saved.train_files, wanted.train_files);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", store.locate(""), error.what()));
  }
}

bool scores_compare(const Job& one, const Job& other) {
  // By their files' sizes and not their paths, since data may move.
  if (one.data.eval.listing && other.data.eval.listing &&
      decode_listing(*one.data.eval.listing).digest() !=
          decode_listing(*other.data.eval.listing).digest()) {
    return false;
  }
  return one.eval.monitor == other.eval.monitor && one.eval.max_examples == other.eval.max_examples;
}

Progress whole_checkpoint(const Store& store, Step step, Scrutiny scrutiny) {
  Manifest manifest = read_manifest(store, step);
  (scrutiny == Scrutiny::contents ? verify_shards : require_shards)(store, manifest);
  read_frozen(store, describe_model(manifest.recipe.job).layout);
  return std::move(manifest.progress);
}

bool is_part_of_origin(const std::string& name) {
  const std::string path = fmt::format("{}/{}", kCheckpointsFolder, name);
  return path == checkpoint_folder(0) || path == kRowsFolder || path == kFrozenFile;
}

void require_no_strangers(const Store& store) {
  // A first attempt may have died just after it had written its origin.
  const bool has_only_origin =
      std::ranges::all_of(store.list(kCheckpointsFolder), is_part_of_origin);
  for (const std::string_view name :
       {kCheckpointsFolder, kExportFolder, kBestFolder, kResultFile}) {
    if (name == kCheckpointsFolder && has_only_origin) continue;
    if (name == kResultFile ? !store.size(name) : store.list(name).empty()) continue;
    throw InputError(
        fmt::format("{} is not from a job that can be resumed, and would be overwritten; use "
                    "another --model-dir",
                    store.locate(name)));
  }
}

bool has_whole_export(const Store& store, const Job& job) {
  return store.size(kModelFile) && store.size(kWeightsFile) && or_nothing([&] {
           map_safetensors(*store.open(kWeightsFile), describe_model(job).layout, kWeightsFile);
           return true;
         });
}

Progress chosen_checkpoint(const Store& store, const std::set<Step>& steps, Step step) {
  if (step == 0) return {};
  if (!steps.contains(step)) {
    throw InputError(fmt::format("--from-step {}: {} has no such checkpoint; it has steps 0{}{}",
                                 step, store.locate(""), steps.empty() ? "" : ", ",
                                 fmt::join(steps, ", ")));
  }
  try {
    return whole_checkpoint(store, step, Scrutiny::contents);
  } catch (const DamagedCheckpoint& damage) {
    throw InputError(fmt::format("--from-step {}: {}", step, damage.what()));
  }
}

/// `steps` includes the newest that is known to have been published, even if it is gone.
void find_newest_whole(const Store& store, const std::set<Step>& steps, Scrutiny scrutiny,
                       Findings& findings) {
  std::vector<std::string> damages;
  for (auto step = steps.rbegin(); step != steps.rend() && findings.origin.step == 0; ++step) {
    try {
      findings.origin = whole_checkpoint(store, *step, scrutiny);
    } catch (const DamagedCheckpoint& damage) {
      findings.damaged.insert(*step);
      damages.emplace_back(damage.what());
    }
  }
  if (findings.origin.step == 0 && !damages.empty()) {
    throw InputError(no_whole_checkpoint(damages.front()));
  }
  for (const std::string& damage : damages) {
    findings.warnings.push_back(
        fmt::format("{}; going back to the checkpoint of step {}", damage, findings.origin.step));
  }
}

bool has_whole_checkpoint(const Store& store, const std::set<Step>& steps) {
  return or_nothing([&] {
    Findings trial;
    find_newest_whole(store, steps, Scrutiny::sizes, trial);
    return true;
  });
}

void go_back(const Store& store, const std::set<Step>& published, Step step, Findings& findings) {
  findings.goes_back = true;
  findings.origin = chosen_checkpoint(store, published, step);
  const std::vector<Step> later(published.upper_bound(step), published.end());
  if (later.empty()) return;
  findings.warnings.push_back(fmt::format("--from-step {} abandons the checkpoints of steps {}",
                                          step, fmt::join(later, ", ")));
}

}  // namespace

std::optional<Result> finished_result(const Store& store, const Job& job) {
  std::optional<Result> result = or_nothing([&] { return read_result(store); });
  if (!result || result->exit_status != kFinished || !has_whole_export(store, job))
    return std::nullopt;
  if (is_finished(result->steps, result->epochs, job.train)) return result;
  if (result->ended_by == EndedBy::length) return std::nullopt;
  // It ended short of its length, and would again unless what ended it has changed.
  std::optional<Recipe> last = saved_recipe(store, {});
  if (last) last->job.train.strategy = job.train.strategy;
  return last && last->job.train == job.train && last->job.eval == job.eval ? result : std::nullopt;
}

Findings inspect_directory(const Store& store, const Recipe& recipe, std::optional<Step> from_step,
                           Scrutiny scrutiny) {
  const std::optional<Result> last = or_nothing([&] { return read_result(store); });
  Findings findings{.from_step = from_step,
                    .record = or_nothing([&] { return read_record(store); }),
                    .was_cut_off = !store.size(kResultFile)};
  const std::set<Step> published = list_checkpoints(store);
  std::set<Step> known = published;
  if (findings.record.checkpoint > 0) known.insert(findings.record.checkpoint);

  const std::optional<Recipe> saved = saved_recipe(store, published);
  if (!saved) require_no_strangers(store);
  // A run that saved nothing leaves nothing to protect, so a first attempt may be corrected freely.
  if (saved && (!known.empty() || store.size(kWeightsFile)))
    require_same_job(store, *saved, recipe);

  // Platforms restart a stopped job with the same command, which must not throw its work away.
  const bool is_repeat = from_step == findings.record.went_back_to &&
                         (!last || last->status() == "stopped") &&
                         store.read_text(kRecipeFile) == to_json(recipe);
  if (from_step && !(is_repeat && has_whole_checkpoint(store, known))) {
    go_back(store, published, *from_step, findings);
    return findings;
  }
  findings.finished = finished_result(store, recipe.job);
  if (findings.finished) return findings;
  if (last && last->exit_status == kFinished) {
    if (known.empty()) {
      throw InputError(
          fmt::format("{} has no checkpoint to go on from; use a new --model-dir, or "
                      "start over with --from-step 0",
                      store.locate(kWeightsFile)));
    }
    // Its result is not given up for a run that could not even start.
    scrutiny = Scrutiny::contents;
  }
  find_newest_whole(store, known, scrutiny, findings);
  return findings;
}

void begin_run(Store& store, const Recipe& recipe, const Findings& findings, const Contact& contact,
               bool has_remote_holders, double unix_time) {
  const std::optional<Contact> before = or_nothing([&] { return read_contact(store); });
  const bool holders_may_survive = has_remote_holders && findings.was_cut_off &&
                                   !findings.goes_back && before &&
                                   before->headcount.servers == contact.headcount.servers &&
                                   store.read_text(kRecipeFile) == to_json(recipe);
  MasterRecord record = for_new_run(findings.record, holders_may_survive);
  record.damaged = findings.damaged;
  record.checkpoint = findings.origin.step;
  record.started = unix_time;
  record.went_back_to = findings.from_step;
  if (findings.goes_back) forget_grades_after(record.grading, findings.origin.step);
  if (const auto last = saved_recipe(store, {}); last && !scores_compare(last->job, recipe.job)) {
    record.grading = {.step = record.grading.step};
  }

  // First, since it may still refuse the run.
  if (findings.origin.step == 0 && !holders_may_survive) write_origin(store, recipe);
  store.remove(kContactFile);
  store.write_text(kRecipeFile, to_json(recipe), Durability::synced);
  if (findings.goes_back) abandon_checkpoints_after(store, findings.origin.step);
  store.write_text(kRecordFile, to_json(record), Durability::synced);
  for (const std::string_view name : {kResultFile, kStatusFile, kStopFile}) store.remove(name);

  std::string events = event_line(unix_time, "started",
                                  {{"step", findings.origin.step},
                                   {"workers", std::uint64_t{contact.headcount.workers}},
                                   {"servers", std::uint64_t{contact.headcount.servers}}});
  for (const std::string& warning : findings.warnings) {
    events += event_line(unix_time, "warning", {{"message", warning}});
  }
  store.append(kEventsFile, events);
  write_contact(store, contact);
}

}  // namespace holdfast
