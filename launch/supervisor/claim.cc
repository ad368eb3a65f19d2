#include "launch/supervisor/claim.h"

#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/catalogue.h"
#include "checkpoint/frozen_file.h"
#include "checkpoint/saved_weights.h"
#include "checkpoint/shard_file.h"
#include "core/job/job_file.h"
#include "core/storage/file_names.h"
#include "core/storage/unavailable.h"
#include "launch/supervisor/foreign_files.h"
#include "launch/supervisor/rate_check.h"
#include "launch/supervisor/scoring.h"
#include "launch/supervisor/strategy.h"
#include "report/event.h"

namespace holdfast {
namespace {

/// Returns an empty value if `read` finds its file damaged. For files that a run can do without.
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

/// The saved training source with its list of files, which a manifest leaves to the last run's
/// recipe if the list is long.
Source saved_source(const Store& store, const Recipe& saved) {
  const Source& source = saved.job.data.train;
  const auto text = source.listing ? std::nullopt : store.read_text(kRecipeFile);
  if (!text) return source;
  return or_nothing([&] { return recipe_from_json(*text, kRecipeFile).job.data.train; });
}

void require_same_job(const Store& store, Recipe saved, const Recipe& wanted,
                      const Provider& provider) {
  try {
    require_resumable(saved.job, wanted.job);
    saved.job.data.train = saved_source(store, saved);
    provider.require_same_data(saved, wanted);
    require_same_model(saved.model, wanted.model);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", store.locate(""), error.what()));
  }
}

Progress whole_checkpoint(const Store& store, const ParameterLayout& layout, Step step,
                          Verify verify) {
  Manifest manifest = read_manifest(store, step);
  (verify == Verify::contents ? verify_shards : require_shards)(store, manifest);
  read_frozen(store, layout);
  return std::move(manifest.progress);
}

/// Any tensors will do if `model` is not known.
bool has_whole_export(const Store& store, std::string_view folder, const ModelDescription& model) {
  return store.size(export_file(folder, kModelName)) && or_nothing([&] {
           model.is_known() ? SavedWeights::of_export(store, folder, model.layout)
                            : SavedWeights::of_file(store, export_file(folder, kWeightsName));
           return true;
         });
}

Progress chosen_checkpoint(const Store& store, const ParameterLayout& layout,
                           const std::set<Step>& steps, Step step) {
  if (step == 0) return {};
  if (!steps.contains(step)) {
    throw InputError(fmt::format("--from-step {}: {} has no such checkpoint; it has steps 0{}{}",
                                 step, store.locate(""), steps.empty() ? "" : ", ",
                                 fmt::join(steps, ", ")));
  }
  try {
    return whole_checkpoint(store, layout, step, Verify::contents);
  } catch (const DamagedCheckpoint& damage) {
    throw InputError(fmt::format("--from-step {}: {}", step, damage.what()));
  }
}

/// `steps` includes the newest that is known to have been published, even if it is gone.
void find_newest_whole(const Store& store, const ParameterLayout& layout,
                       const std::set<Step>& steps, Verify verify, DirectoryState& state) {
  std::vector<std::string> damages;
  for (auto step = steps.rbegin(); step != steps.rend() && state.origin.step == 0; ++step) {
    try {
      // Damage that an earlier run found may not show in the sizes, and may have been mended since.
      const bool is_suspect = state.record.damaged.contains(*step);
      state.origin = whole_checkpoint(store, layout, *step, is_suspect ? Verify::contents : verify);
    } catch (const DamagedCheckpoint& damage) {
      state.damaged.insert(*step);
      damages.emplace_back(damage.what());
    }
  }
  if (state.origin.step == 0 && !damages.empty()) {
    throw InputError(no_whole_checkpoint(damages.front()));
  }
  for (const std::string& damage : damages) {
    state.warnings.push_back(
        fmt::format("{}; going back to the checkpoint of step {}", damage, state.origin.step));
  }
}

/// Finds the checkpoint to resume from. Early stopping cannot skip an evaluation, so if the
/// checkpoint that awaits one is damaged, that is a checkpoint before it.
void find_origin(const Store& store, const Recipe& recipe, std::set<Step> steps, Verify verify,
                 bool has_failed, DirectoryState& state) {
  const ParameterLayout& layout = recipe.model.layout;
  const EvalHistory& eval_history = state.record.eval_history;
  const Step due = eval_history.due;
  if (!recipe.job.eval.patience || due <= eval_history.step ||
      steps.upper_bound(due) == steps.end() ||
      !store.size(checkpoint_file(*steps.rbegin(), kManifestName)))
    return find_newest_whole(store, layout, steps, verify, state);
  try {
    whole_checkpoint(store, layout, due, has_failed ? Verify::contents : verify);
  } catch (const DamagedCheckpoint& damage) {
    const std::string loss =
        fmt::format("early stopping needs the evaluation of step {}: {}", due, damage.what());
    if (*steps.begin() >= due) {
      throw InputError(
          fmt::format("{}; restore the file, give that evaluation up with --from-step {}, or start "
                      "over with --from-step 0",
                      loss, *steps.rbegin()));
    }
    state.damaged.insert(steps.lower_bound(due), steps.end());
    steps.erase(steps.lower_bound(due), steps.end());
    state.warnings.push_back(
        fmt::format("{}; going back to the checkpoint of step {}", loss, *steps.rbegin()));
  }
  find_newest_whole(store, layout, steps, verify, state);
}

/// After a failure, which may have been for damage, `--from-step` has to be the remedy that works.
bool can_resume(const Store& store, const Recipe& recipe, const std::set<Step>& steps,
                const MasterRecord& record, bool has_failed) {
  return or_nothing([&] {
    DirectoryState trial{.record = record};
    find_origin(store, recipe, steps, has_failed ? Verify::contents : Verify::sizes, has_failed,
                trial);
    return true;
  });
}

void go_back(const Store& store, const ParameterLayout& layout, const std::set<Step>& published,
             Step step, DirectoryState& state) {
  state.goes_back = true;
  state.origin = chosen_checkpoint(store, layout, published, step);
  const std::vector<Step> later(published.upper_bound(step), published.end());
  if (later.empty()) return;
  state.warnings.push_back(fmt::format("--from-step {} abandons the checkpoints of steps {}", step,
                                       fmt::join(later, ", ")));
}

void replace_lost_best(const Store& store, const Job& job, const std::set<Step>& published,
                       DirectoryState& state) {
  EvalHistory& eval_history = state.record.eval_history;
  const Step step = std::exchange(eval_history.exported, std::nullopt).value().step;
  if (!eval_history.is_best_exported) return;
  if (!state.goes_back && step <= state.origin.step && published.contains(step)) {
    eval_history.is_best_exported = false;
    return;
  }
  const std::string loss =
      fmt::format("{} no longer holds step {}", store.locate(kBestFolder), step);
  if (job.eval.patience && !state.goes_back) {
    throw InputError(fmt::format(
        "{}, which early stopping would export; restore it, or give it up with --from-step {}",
        loss, state.origin.step));
  }
  state.warnings.push_back(loss + ", so the best of the other steps takes its place");
  eval_history.best.reset();
}

/// Sets the evaluation history that the run begins with. The record has the newest, unless it was
/// lost.
void resume_eval_history(const Store& store, const Recipe& recipe,
                         const std::optional<Result>& last, const std::set<Step>& published,
                         DirectoryState& state) {
  EvalHistory& eval_history = state.record.eval_history;
  const Step origin = state.origin.step;
  const Manifest manifest = origin > 0 ? read_manifest(store, origin) : Manifest{};
  const EvalHistory saved = eval_history_from_json(manifest.eval_history);
  if (eval_history.step == 0 || saved.step > eval_history.step) {
    if (origin > 0) eval_history = saved;
    // best/ may have been written after that checkpoint.
    if (last && last->best &&
        last->best->step != eval_history.exported.value_or(Evaluated{}).step) {
      eval_history.best = eval_history.exported = Evaluated{.step = last->best->step};
      eval_history.is_best_exported = true;
    }
  }
  if (eval_history.exported && !has_whole_export(store, kBestFolder, recipe.model)) {
    replace_lost_best(store, recipe.job, published, state);
  }
  // Under other settings, other steps may be due.
  if (manifest.recipe.job.eval != recipe.job.eval) eval_history.due = 0;
  if (state.goes_back) go_back_to(origin, recipe, published, eval_history);
  adopt_basis(recipe, eval_history);
}

/// Sets the list of segments that the run begins with. The record has the longest, unless it was
/// lost.
void resume_segments(const Store& store, DirectoryState& state) {
  SegmentList& list = state.record.segments;
  const Progress& origin = state.origin;
  if (origin.step == 0 && (state.goes_back || list.first > 0)) {
    list = {.began = list.began};
  } else if (origin.step > 0 &&
             (list.began == 0 || origin.epoch < list.first || origin.epoch > list.end())) {
    list = segment_list_from_json(read_manifest(store, origin.step).segments);
  }
  list.passed = origin.epoch;
  for (std::uint64_t number = std::max(origin.epoch, list.first);
       state.goes_back && number < list.end(); ++number) {
    list.at(number).is_scored = false;
  }
}

std::optional<Result> result_if_finished(const Store& store, const Job& job,
                                         const ModelDescription& model) {
  std::optional<Result> result = or_nothing([&] { return read_result(store); });
  if (!result || result->exit_status != kFinished || !has_whole_export(store, kExportFolder, model))
    return std::nullopt;
  if (is_finished(result->steps, result->epochs, job.train)) return result;
  if (result->ended_by == EndedBy::length) return std::nullopt;
  // The run ended short of its length, and would again unless what ended it has changed.
  std::optional<Recipe> last = saved_recipe(store, {});
  if (last) last->job.train.strategy = job.train.strategy;
  return last && last->job.train == job.train && last->job.eval == job.eval ? result : std::nullopt;
}

}  // namespace

std::optional<Result> finished_result(const Store& store, const Job& job) {
  if (!store.size(kResultFile)) return std::nullopt;
  const Recipe last = saved_recipe(store, {}).value_or(Recipe());
  std::optional<Result> result = result_if_finished(store, job, last.model);
  if (result) forget_scores(*result);
  return result;
}

DirectoryState inspect_directory(const Store& store, const Recipe& recipe, const Provider& provider,
                                 std::optional<Step> from_step, std::uint64_t train_examples,
                                 Verify verify) {
  const ParameterLayout& layout = recipe.model.layout;
  const std::optional<Result> last = or_nothing([&] { return read_result(store); });
  DirectoryState state{.from_step = from_step,
                       .record = or_nothing([&] { return read_record(store); }),
                       .was_cut_off = !store.size(kResultFile)};
  const std::set<Step> published = list_checkpoints(store);
  std::set<Step> known = published;
  if (state.record.checkpoint > 0) known.insert(state.record.checkpoint);

  const std::optional<Recipe> saved = saved_recipe(store, published);
  require_no_foreign_files(store, saved.has_value());
  // A run that saved nothing leaves nothing to protect, so a first attempt may be corrected freely.
  if (saved && (!known.empty() || store.size(kWeightsFile)))
    require_same_job(store, *saved, recipe, provider);

  // Platforms restart a job that stopped or failed with the same command, which must not throw its
  // work away.
  const bool had_finished = last && last->exit_status == kFinished;
  const bool is_repeat = from_step == state.record.went_back_to && !had_finished &&
                         store.read_text(kRecipeFile) == to_json(recipe);
  const bool has_failed = last && last->has_failed();
  if (from_step && !(is_repeat && can_resume(store, recipe, known, state.record, has_failed))) {
    go_back(store, layout, published, *from_step, state);
  } else {
    state.finished = result_if_finished(store, recipe.job, recipe.model);
    if (state.finished) {
      state.has_other_scores = !has_scores_for(recipe, saved_recipe(store, {}), *state.finished);
      return state;
    }
    if (had_finished && known.empty()) {
      throw InputError(
          fmt::format("{} has no checkpoint to go on from; use a new --model-dir, or "
                      "start over with --from-step 0",
                      store.locate(kWeightsFile)));
    }
    // A result is not given up for a run that could not even start.
    find_origin(store, recipe, known, had_finished ? Verify::contents : verify, has_failed, state);
  }
  require_live_rates(recipe.job, train_examples, state.origin, had_finished);
  resume_eval_history(store, recipe, last, published, state);
  if (recipe.job.data.follow) resume_segments(store, state);
  return state;
}

bool leaves_state_to_others(const Recipe& recipe, std::span<const ReplicaName> own,
                            ReplicaCounts all) {
  const Role holder = make_strategy(recipe)->workers_hold_state() ? Role::worker : Role::ps;
  const std::uint32_t holders = holder == Role::worker ? all.workers : all.servers;
  return holders == 0 || std::ranges::count(own, holder, &ReplicaName::role) < holders;
}

std::optional<Result> take_missed_failure(Store& store, const Recipe& recipe) {
  if (!store.size(kMissedFailureFile) || store.read_text(kRecipeFile) != to_json(recipe))
    return std::nullopt;
  store.remove(kMissedFailureFile);
  std::optional<Result> result = or_nothing([&] { return read_result(store); });
  return result && result->has_failed() ? result : std::nullopt;
}

bool should_rejoin(const Store& store, const Lease& lease, std::uint64_t job_digest,
                   std::optional<Step> from_step) {
  if (lease.begins_run || !lease.master || store.size(kResultFile)) return false;
  const std::optional<RunInfo> run = read_run(store);
  return run && run->job_digest == job_digest &&
         (!from_step || from_step == read_record(store).went_back_to);
}

// Leases are not synced, so after a power cut a record may be of a later term than any of them.
std::optional<Term> term_after(const Store& store, const std::optional<Lease>& last) {
  const std::vector<Term> records = list_terms(store, kRecordsFolder);
  const Term term = last ? last->term : Term::none;
  if (read_lease(store).value_or(Lease{}).term != term) return std::nullopt;
  return successor(records.empty() ? term : std::max(term, records.back()));
}

void begin_run(Store& store, Term term, const Recipe& recipe, const Provider& provider,
               const DirectoryState& state, const RunInfo& run, bool has_remote_holders,
               double unix_time) {
  const std::optional<RunInfo> before = or_nothing([&] { return read_run(store); });
  const bool holders_may_survive = has_remote_holders && state.was_cut_off && !state.goes_back &&
                                   before &&
                                   before->replica_counts.servers == run.replica_counts.servers &&
                                   store.read_text(kRecipeFile) == to_json(recipe);
  MasterRecord record = for_new_run(state.record, holders_may_survive);
  record.damaged = state.damaged;
  record.checkpoint = state.origin.step;
  record.started = unix_time;
  if (recipe.job.data.follow && record.segments.began == 0) record.segments.began = unix_time;
  record.went_back_to = state.from_step;

  // This comes first, since it may still refuse the run.
  if (state.origin.step == 0 && !holders_may_survive) provider.write_initial_weights(store, recipe);
  store.remove(kRunFile);
  store.write_text(kRecipeFile, to_json(recipe), Durability::synced);
  if (state.goes_back) abandon_checkpoints_after(store, state.origin.step);
  begin_records(store, term, std::move(record));
  for (const std::string_view name : {kMissedFailureFile, kResultFile, kStatusFile, kStopFile})
    store.remove(name);

  std::string events = event_line(unix_time, "started",
                                  {{"step", state.origin.step},
                                   {"workers", std::uint64_t{run.replica_counts.workers}},
                                   {"servers", std::uint64_t{run.replica_counts.servers}}});
  for (const std::string& warning : state.warnings) {
    events += event_line(unix_time, "warning", {{"message", warning}});
  }
  store.append(kEventsFile, events);
  write_run(store, run);
}

}  // namespace holdfast
