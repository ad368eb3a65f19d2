#include "launch/supervisor/scoring.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <utility>

#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/storage/file_names.h"
#include "data/listing.h"
#include "data/patterns.h"
#include "launch/supervisor/startup_watchdog.h"
#include "model/export.h"
#include "model/model.h"
#include "report/cadence.h"
#include "worker/evaluator.h"

namespace holdfast {
namespace {

/// Of the evaluation data and how it is scored. Format 1 had other units, and no `eval_digest`.
std::uint64_t digest_scoring(const Recipe& recipe, bool with_metrics) {
  Job job = recipe.job;
  forget_learnt(job);
  job.model.outputs = {job.model.loss.input};
  if (!with_metrics) job.model.metrics.clear();
  const EvalSpec& eval = job.eval;
  return hash_text(fmt::format("{} {} {} {}", recipe.eval_digest, eval.max_examples, eval.monitor,
                               model_json(job)));
}

EvalResult evaluate_folder(const Store& store, std::string_view folder, const Job& job,
                           const Evaluate& request, Console& console) {
  std::atomic<std::uint64_t> examples = 0;
  auto work = std::async(std::launch::async, [&] {
    SavedWeights weights = SavedWeights::of_export(store, folder, describe_model(job).layout);
    return evaluate(job, *open_dataset(job, Split::eval), weights, request, examples);
  });
  const std::string subject = "the evaluation of " + store.locate(folder);
  const Duration timeout = from_seconds(job.cluster.wait_seconds);
  std::uint64_t seen = 0;
  for (Duration still{}; work.wait_for(kLineEvery) == std::future_status::timeout;) {
    const std::uint64_t now = examples;
    still = std::exchange(seen, now) == now ? still + kLineEvery : Duration{};
    if (still >= timeout) abandon_wait("waiting for " + subject, timeout);
    console.say(fmt::format("{}: {} so far", subject, counted(seen, "example")));
  }
  EvalResult tally = work.get();
  if (tally.examples == 0) throw InputError("the evaluation data holds no example");
  return tally;
}

}  // namespace

std::uint64_t digest_eval_data(const Job& job) {
  if (!job.data.has_eval()) return 0;
  // It cannot change while a job is resumed.
  constexpr std::uint64_t kOfHoldout = 1;
  if (is_held_out(job.data)) return kOfHoldout;
  const std::string key = key_of(job.data, Split::eval);
  const Source& source = job.data.eval;
  const std::unique_ptr<Files> files = make_files();
  Listing listing = source.listing ? decode_listing(*source.listing)
                                   : Listing{.files = find_files(*files, key, source).files};
  if (!listing.files.empty()) digest_files(*files, key, listing);
  return listing.digest();
}

void adopt_basis(const Recipe& recipe, EvalHistory& eval_history) {
  const std::uint64_t basis = digest_scoring(recipe, false);
  if (std::exchange(eval_history.basis, basis) == basis) return;
  eval_history.points.clear();
  if (eval_history.best) eval_history.best->eval.clear();
  if (eval_history.exported) eval_history.exported->eval.clear();
}

void go_back_to(Step step, const EvalSpec& eval, const std::set<Step>& published,
                EvalHistory& eval_history) {
  if (eval.patience) {
    if (eval_history.exported && eval_history.exported->step > step) eval_history.exported.reset();
    // The checkpoint itself may be the best that is left, so it is evaluated again.
    step = std::max<Step>(step, 1) - 1;
  }
  eval_history.step = std::min(eval_history.step, step);
  std::erase_if(eval_history.points,
                [&](const EvalPoint& eval_point) { return eval_point.step > step; });
  eval_history.best = eval_history.exported;
  eval_history.is_best_exported = true;
  if (!eval.patience || eval_history.best) return;
  double best = std::nan("");
  for (const EvalPoint& eval_point : eval_history.points) {
    if (!published.contains(eval_point.step) || !is_better(eval.monitor, eval_point.score, best))
      continue;
    best = eval_point.score;
    eval_history.best = Evaluated{.step = eval_point.step};
    eval_history.is_best_exported = false;
  }
}

bool has_scores_for(const Recipe& recipe, const std::optional<Recipe>& last, const Result& result) {
  if (!recipe.job.data.has_eval()) return result.eval.empty();
  return last && !result.eval.empty() &&
         digest_scoring(*last, true) == digest_scoring(recipe, true);
}

void forget_scores(Result& result) {
  result.eval.clear();
  result.eval_notes = {};
  result.eval_skipped = 0;
  result.eval_boxes.reset();
  if (result.best) result.best->eval.clear();
}

void score_again(Store& store, const Recipe& recipe, Result& result, Console& console) {
  const Job& job = recipe.job;
  forget_scores(result);
  const Result unscored = result;
  if (job.data.has_eval()) {
    console.say("evaluating the export, which has no scores for this data and these metrics");
    const EvalResult tally = evaluate_folder(store, kExportFolder, job, {}, console);
    result.eval = tally.scores();
    result.eval_notes = notes_on(tally.findings.scores);
    result.eval_skipped = tally.omitted.total();
    if (has_boxes(job)) {
      result.eval_boxes = {tally.omitted.boxes_without_area, tally.omitted.images_without_boxes};
    }
    if (result.best && store.size(export_file(kBestFolder, kWeightsName))) {
      const Evaluate bounded{.max_examples = job.eval.max_examples};
      result.best->eval = evaluate_folder(store, kBestFolder, job, bounded, console).scores();
    }
  }
  // The recipe says what the scores are of, so no crash may leave it beside others.
  write_result(store, unscored);
  store.write_text(kRecipeFile, to_json(recipe), Durability::synced);
  write_result(store, result);
}

}  // namespace holdfast
