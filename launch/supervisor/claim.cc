#include "launch/supervisor/claim.h"

#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/catalogue.h"
#include "checkpoint/frozen_file.h"
#include "checkpoint/shard_file.h"
#include "core/job/job_file.h"
#include "core/storage/file_names.h"
#include "core/storage/unavailable.h"
#include "data/features/label_map.h"
#include "data/survey.h"
#include "launch/supervisor/foreign_files.h"
#include "launch/supervisor/rate_check.h"
#include "launch/supervisor/scoring.h"
#include "model/export.h"
#include "model/model.h"
#include "model/warm_start/warm_start.h"
#include "report/event.h"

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

Progress whole_checkpoint(const Store& store, Step step, Verify verify) {
  Manifest manifest = read_manifest(store, step);
  (verify == Verify::contents ? verify_shards : require_shards)(store, manifest);
  read_frozen(store, describe_model(manifest.recipe.job).layout);
  return std::move(manifest.progress);
}

bool has_whole_export(const Store& store, std::string_view folder, const Job& job) {
  const std::string weights = export_file(folder, kWeightsName);
  return store.size(export_file(folder, kModelName)) && store.size(weights) && or_nothing([&] {
           map_safetensors(*store.open(weights), describe_model(job).layout, weights);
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
    return whole_checkpoint(store, step, Verify::contents);
  } catch (const DamagedCheckpoint& damage) {
    throw InputError(fmt::format("--from-step {}: {}", step, damage.what()));
  }
}

/// `steps` includes the newest that is known to have been published, even if it is gone.
void find_newest_whole(const Store& store, const std::set<Step>& steps, Verify verify,
                       DirectoryState& findings) {
  std::vector<std::string> damages;
  for (auto step = steps.rbegin(); step != steps.rend() && findings.origin.step == 0; ++step) {
    try {
      findings.origin = whole_checkpoint(store, *step, verify);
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

/// After a failure, which may have been for damage, `--from-step` has to be the remedy that works.
bool can_resume(const Store& store, const Job& job, const std::set<Step>& steps,
                const EvalHistory& eval_history, bool has_failed) {
  return or_nothing([&] {
    DirectoryState trial;
    find_newest_whole(store, steps, has_failed ? Verify::contents : Verify::sizes, trial);
    if (!has_failed || !job.eval.patience) return true;
    // Early stopping needs each of these.
    for (const Step step : steps) {
      if (step > eval_history.step && step < trial.origin.step)
        chosen_checkpoint(store, steps, step);
    }
    return true;
  });
}

void go_back(const Store& store, const std::set<Step>& published, Step step,
             DirectoryState& findings) {
  findings.goes_back = true;
  findings.origin = chosen_checkpoint(store, published, step);
  const std::vector<Step> later(published.upper_bound(step), published.end());
  if (later.empty()) return;
  findings.warnings.push_back(fmt::format("--from-step {} abandons the checkpoints of steps {}",
                                          step, fmt::join(later, ", ")));
}

void replace_lost_best(const Store& store, const Job& job, const std::set<Step>& published,
                       DirectoryState& findings) {
  EvalHistory& eval_history = findings.record.eval_history;
  const Step step = std::exchange(eval_history.exported, std::nullopt).value().step;
  if (!eval_history.is_best_exported) return;
  if (!findings.goes_back && step <= findings.origin.step && published.contains(step)) {
    eval_history.is_best_exported = false;
    return;
  }
  const std::string loss =
      fmt::format("{} no longer holds step {}", store.locate(kBestFolder), step);
  if (job.eval.patience && !findings.goes_back) {
    throw InputError(fmt::format(
        "{}, which early stopping would export; restore it, or give it up with --from-step {}",
        loss, findings.origin.step));
  }
  findings.warnings.push_back(loss + ", so the best of the other steps takes its place");
  eval_history.best.reset();
}

/// Sets the grading that the run begins with. The record has the newest, unless it was lost.
void resume_eval_history(const Store& store, const Recipe& recipe,
                         const std::optional<Result>& last, const std::set<Step>& published,
                         DirectoryState& findings) {
  EvalHistory& eval_history = findings.record.eval_history;
  const Step origin = findings.origin.step;
  const EvalHistory saved = origin > 0
                                ? eval_history_from_json(read_manifest(store, origin).eval_history)
                                : EvalHistory{};
  if (eval_history.step == 0 || saved.step > eval_history.step) {
    if (origin > 0) eval_history = saved;
    // best/ may have been written after that checkpoint.
    if (last && last->best &&
        last->best->step != eval_history.exported.value_or(Evaluated{}).step) {
      eval_history.best = eval_history.exported = Evaluated{.step = last->best->step};
      eval_history.is_best_exported = true;
    }
  }
  if (eval_history.exported && !has_whole_export(store, kBestFolder, recipe.job)) {
    replace_lost_best(store, recipe.job, published, findings);
  }
  if (findings.goes_back) go_back_to(origin, recipe.job.eval, published, eval_history);
  adopt_basis(recipe, eval_history);
}

std::optional<Result> result_if_finished(const Store& store, const Job& job) {
  std::optional<Result> result = or_nothing([&] { return read_result(store); });
  if (!result || result->exit_status != kFinished || !has_whole_export(store, kExportFolder, job))
    return std::nullopt;
  if (is_finished(result->steps, result->epochs, job.train)) return result;
  if (result->ended_by == EndedBy::length) return std::nullopt;
  // It ended short of its length, and would again unless what ended it has changed.
  std::optional<Recipe> last = saved_recipe(store, {});
  if (last) last->job.train.strategy = job.train.strategy;
  return last && last->job.train == job.train && last->job.eval == job.eval ? result : std::nullopt;
}

}  // namespace

std::optional<Result> finished_result(const Store& store, const Job& job) {
  std::optional<Result> result = result_if_finished(store, job);
  if (result) forget_scores(*result);
  return result;
}

DirectoryState inspect_directory(const Store& store, const Recipe& recipe,
                                 std::optional<Step> from_step, std::uint64_t train_examples,
                                 Verify verify) {
  const std::optional<Result> last = or_nothing([&] { return read_result(store); });
  DirectoryState findings{.from_step = from_step,
                          .record = or_nothing([&] { return read_record(store); }),
                          .was_cut_off = !store.size(kResultFile)};
  const std::set<Step> published = list_checkpoints(store);
  std::set<Step> known = published;
  if (findings.record.checkpoint > 0) known.insert(findings.record.checkpoint);

  const std::optional<Recipe> saved = saved_recipe(store, published);
  require_no_foreign_files(store, saved.has_value());
  // A run that saved nothing leaves nothing to protect, so a first attempt may be corrected freely.
  if (saved && (!known.empty() || store.size(kWeightsFile)))
    require_same_job(store, *saved, recipe);

  // Platforms restart a job that stopped or failed with the same command, which must not throw its
  // work away.
  const bool had_finished = last && last->exit_status == kFinished;
  const bool is_repeat = from_step == findings.record.went_back_to && !had_finished &&
                         store.read_text(kRecipeFile) == to_json(recipe);
  if (from_step && !(is_repeat && can_resume(store, recipe.job, known, findings.record.eval_history,
                                             last && last->status() == "failed"))) {
    go_back(store, published, *from_step, findings);
  } else {
    findings.finished = result_if_finished(store, recipe.job);
    if (findings.finished) {
      findings.has_other_scores =
          !has_scores_for(recipe, saved_recipe(store, {}), *findings.finished);
      return findings;
    }
    if (had_finished && known.empty()) {
      throw InputError(
          fmt::format("{} has no checkpoint to go on from; use a new --model-dir, or "
                      "start over with --from-step 0",
                      store.locate(kWeightsFile)));
    }
    // A result is not given up for a run that could not even start.
    find_newest_whole(store, known, had_finished ? Verify::contents : verify, findings);
  }
  require_live_rates(recipe.job, train_examples, findings.origin, had_finished);
  resume_eval_history(store, recipe, last, published, findings);
  return findings;
}

void begin_run(Store& store, const Recipe& recipe, const DirectoryState& findings,
               const Contact& contact, bool has_remote_holders, double unix_time) {
  const std::optional<Contact> before = or_nothing([&] { return read_contact(store); });
  const bool holders_may_survive =
      has_remote_holders && findings.was_cut_off && !findings.goes_back && before &&
      before->replica_counts.servers == contact.replica_counts.servers &&
      store.read_text(kRecipeFile) == to_json(recipe);
  MasterRecord record = for_new_run(findings.record, holders_may_survive);
  record.damaged = findings.damaged;
  record.checkpoint = findings.origin.step;
  record.started = unix_time;
  record.went_back_to = findings.from_step;

  // First, since it may still refuse the run.
  if (findings.origin.step == 0 && !holders_may_survive) write_origin(store, recipe);
  store.remove(kContactFile);
  store.write_text(kRecipeFile, to_json(recipe), Durability::synced);
  if (findings.goes_back) abandon_checkpoints_after(store, findings.origin.step);
  store.write_text(kRecordFile, to_json(record), Durability::synced);
  for (const std::string_view name : {kResultFile, kStatusFile, kStopFile}) store.remove(name);

  std::string events = event_line(unix_time, "started",
                                  {{"step", findings.origin.step},
                                   {"workers", std::uint64_t{contact.replica_counts.workers}},
                                   {"servers", std::uint64_t{contact.replica_counts.servers}}});
  for (const std::string& warning : findings.warnings) {
    events += event_line(unix_time, "warning", {{"message", warning}});
  }
  store.append(kEventsFile, events);
  write_contact(store, contact);
}

}  // namespace holdfast
