#include "launch/supervisor/scoring.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <utility>

#include "checkpoint/loaded_weights.h"
#include "core/base/awake_clock.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "launch/supervisor/startup_watchdog.h"
#include "master/early_stopping.h"
#include "report/cadence.h"

namespace holdfast {
namespace {

/// A digest of the evaluation data and how it is scored. Format 1 had other units, and no
/// `eval_digest`.
std::uint64_t digest_scoring(const Recipe& recipe, bool with_metrics) {
  const EvalSpec& eval = recipe.job.eval;
  return hash_text(
      fmt::format("{} {} {} {}", recipe.eval_digest, eval.max_examples, eval.monitor,
                  with_metrics ? recipe.model.metrics_digest : recipe.model.scoring_digest));
}

EvalResult evaluate_folder(const Store& store, std::string_view folder, const Recipe& recipe,
                           const Provider& provider, const EvalRange& range, Console& console) {
  const ParameterLayout& layout = recipe.model.layout;
  std::atomic<std::uint64_t> examples = 0;
  auto work = std::async(std::launch::async, [&] {
    LoadedWeights weights(SavedWeights::of_export(store, folder, layout), layout);
    return provider.open_evaluation()->evaluate(weights, range, examples);
  });
  const std::string subject = "the evaluation of " + store.locate(folder);
  const Duration timeout = from_seconds(recipe.job.cluster.wait_seconds);
  std::uint64_t seen = 0;
  const auto ends_within = [&](Duration time) {
    return work.wait_for(time) == std::future_status::ready;
  };
  for (Duration still{}; !wait_awake(kLineEvery, ends_within);) {
    const std::uint64_t now = examples;
    still = std::exchange(seen, now) == now ? still + kLineEvery : Duration{};
    if (still >= timeout) abandon_wait("waiting for " + subject, timeout);
    console.say(fmt::format("{}: {} so far", subject, counted(seen, "example")));
  }
  EvalResult totals = work.get();
  if (totals.examples == 0) throw InputError("the evaluation data holds no example");
  return totals;
}

}  // namespace

void adopt_basis(const Recipe& recipe, EvalHistory& eval_history) {
  const std::uint64_t basis = digest_scoring(recipe, false);
  if (std::exchange(eval_history.basis, basis) == basis) return;
  eval_history.points.clear();
  if (eval_history.best) eval_history.best->eval.clear();
  if (eval_history.exported) eval_history.exported->eval.clear();
}

void go_back_to(Step step, const Recipe& recipe, const std::set<Step>& published,
                EvalHistory& eval_history) {
  const EvalSpec& eval = recipe.job.eval;
  if (eval.patience) {
    if (eval_history.exported && eval_history.exported->step > step) eval_history.exported.reset();
    // The checkpoint itself may be the best that is left, so it is evaluated again.
    step = std::max<Step>(step, 1) - 1;
  }
  eval_history.step = std::min(eval_history.step, step);
  eval_history.due = 0;
  std::erase_if(eval_history.points, [&](const EvalPoint& point) { return point.step > step; });
  const bool is_in_doubt = eval_history.best && !eval_history.is_best_exported;
  eval_history.best = eval_history.exported;
  // A write of best/ may have landed unrecorded.
  eval_history.is_best_exported = !is_in_doubt;
  if (is_in_doubt) eval_history.exported.reset();
  if (!eval.patience || eval_history.best) return;
  double best = std::nan("");
  for (const EvalPoint& point : eval_history.points) {
    if (!published.contains(point.step) || !is_better(recipe.model.goal, point.score, best))
      continue;
    best = point.score;
    eval_history.best = Evaluated{.step = point.step};
    eval_history.is_best_exported = false;
  }
}

bool has_scores_for(const Recipe& recipe, const std::optional<Recipe>& last, const Result& result) {
  if (!recipe.model.has_eval_data) return result.eval.empty();
  return last && !result.eval.empty() &&
         digest_scoring(*last, true) == digest_scoring(recipe, true);
}

void forget_scores(Result& result) {
  result.eval.clear();
  result.eval_notes = {};
  result.eval_skipped = 0;
  result.eval_counters.clear();
  if (result.best) result.best->eval.clear();
}

void score_again(Store& store, const Recipe& recipe, const Provider& provider, Result& result,
                 Console& console) {
  forget_scores(result);
  const Result unscored = result;
  if (recipe.model.has_eval_data) {
    console.say("evaluating the export, which has no scores for this data and these metrics");
    const EvalResult whole = evaluate_folder(store, kExportFolder, recipe, provider, {}, console);
    result.set_eval(recipe.model, whole, provider.score({&whole.sums, 1}));
    if (result.best && store.size(export_file(kBestFolder, kWeightsName))) {
      const EvalRange bounded{.max_examples = recipe.job.eval.max_examples};
      const EvalResult best =
          evaluate_folder(store, kBestFolder, recipe, provider, bounded, console);
      result.best->eval = values_of(provider.score({&best.sums, 1}));
    }
  }
  // The recipe says what the scores are of, so no crash may leave it beside others.
  write_result(store, unscored);
  store.write_text(kRecipeFile, to_json(recipe), Durability::synced);
  write_result(store, result);
}

}  // namespace holdfast
