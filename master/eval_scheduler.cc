#include "master/eval_scheduler.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "checkpoint/exporter.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "core/storage/outage.h"
#include "master/early_stopping.h"

namespace holdfast {
namespace {

double score_in(const Scores& scores, std::string_view name) {
  const auto found = std::ranges::find(scores, name, &Scores::value_type::first);
  return found == scores.end() ? std::nan("") : found->second;
}

}  // namespace

EvalScheduler::EvalScheduler(Context& context, EventLog& event_log, RecordWriter& record_writer,
                             const Membership& membership, Checkpointer& checkpointer,
                             std::function<void()> on_change)
    : context_(context),
      spec_(context.config.job.eval),
      events_(event_log),
      record_writer_(record_writer),
      membership_(membership),
      checkpointer_(checkpointer),
      on_change_(std::move(on_change)),
      is_enabled_(context.config.evaluates_periodically()),
      last_begun_(context.now()),
      is_best_folder_in_doubt_(owes_best()) {
  read_history();
}

void EvalScheduler::read_history() {
  evaluated_ = eval_history().step;
  due_ = eval_history().due;
  if (stops_early())
    early_end_ = early_stop(spec_, context_.config.model.goal, eval_history().points);
}

bool EvalScheduler::is_counted(Step step) const {
  if (spec_.every_steps) return step % *spec_.every_steps == 0;
  return spec_.every_epochs && checkpointer_.ends_epoch(step) &&
         checkpointer_.epochs_at(step) % *spec_.every_epochs == 0;
}

void EvalScheduler::advance(const Overview& overview, std::optional<Step> last) {
  if (!is_enabled_) return;
  knows_last_ = last.has_value();
  if (run_) {
    const bool is_training = !last && !overview.is_at_limit;
    const std::optional<Step> step = run_->checkpoint();
    if (const auto outcome =
            run_->advance([&](const Replica& replica) { return fitness(replica, is_training); })) {
      run_.reset();
      step ? conclude(*step, *outcome, last) : conclude_best(*outcome);
    }
  }
  if (stops_early()) record_due();
  is_idle_ = false;
  if (!record_writer_.is_durable(entry_) && (stops_early() || record_writer_.error().empty()))
    return;
  read_history();
  export_best();
  if (!last) ask_for_checkpoints(overview);
  // A checkpoint that is being published may prune the one that would be chosen.
  if (run_ || is_exporting_ || checkpointer_.is_publishing() || !failure_.empty()) return;

  if (is_best_unscored() && !has_tried_best_) {
    run_ = EvalRun::of_best(context_, membership_);
    return advance(overview, last);
  }
  const std::optional<Step> due = next_due(last);
  is_idle_ = !due;
  if (!due) return;
  run_ = EvalRun::of_checkpoint(context_, membership_, *due);
  last_begun_ = context_.now();
  timed_.reset();
  advance(overview, last);
}

std::optional<Step> EvalScheduler::first_counted_after(Step step) const {
  const std::set<Step>& published = checkpointer_.published();
  const auto found = std::find_if(published.upper_bound(step), published.end(),
                                  [&](Step later) { return is_counted(later); });
  return found == published.end() ? std::nullopt : std::optional(*found);
}

void EvalScheduler::record_due() {
  const Step due = eval_history().due;
  if (due > eval_history().step && !checkpointer_.published().contains(due) &&
      checkpointer_.newest() > due) {
    failure_ = fmt::format("early stopping needs the evaluation of step {}: {} is lost", due,
                           context_.store.locate(checkpoint_folder(due)));
    return;
  }
  const std::optional<Step> next = first_counted_after(eval_history().step);
  if (!next || *next == due) return;
  record_writer_.change().eval_history.due = *next;
  entry_ = record_writer_.latest();
}

void EvalScheduler::ask_for_checkpoints(const Overview& overview) {
  if (timed_ && checkpointer_.is_met(*timed_) && checkpointer_.newest() <= evaluated_) {
    timed_.reset();  // Training has not moved since the last evaluation.
    last_begun_ = context_.now();
  }
  if (spec_.every_seconds && !timed_ && !run_ &&
      context_.now() - last_begun_ > from_seconds(*spec_.every_seconds)) {
    timed_ = checkpointer_.demand();
  }
  if (!skips_none() || !overview.is_at_limit || overview.step() <= checkpointer_.newest()) {
    awaited_.reset();
  } else if (!awaited_ || awaited_step_ != overview.step()) {
    awaited_step_ = overview.step();
    awaited_ = checkpointer_.demand();
  } else if (checkpointer_.is_met(*awaited_) && checkpointer_.has_failed()) {
    if (!stops_early()) {
      unsaved_epochs_ = overview.last->progress->epoch;
      return;
    }
    if (tells_of_outage(checkpointer_.last_error()) &&
        context_.now() - awaited_->made < context_.config.wait_limit()) {
      checkpointer_.save_again(overview.step(), "early stopping needs this checkpoint");
      // The deadline still counts from the first demand.
      awaited_->number = checkpointer_.demand().number;
      return;
    }
    failure_ = fmt::format("early stopping needs the checkpoint of step {}: {}", overview.step(),
                           checkpointer_.last_error());
  }
}

std::optional<Step> EvalScheduler::next_due(std::optional<Step> last) const {
  std::optional<Step> due;
  for (const Step step : checkpointer_.published()) {
    if (step <= evaluated_ || (last && step > *last)) continue;
    if (skips_none() && is_counted(step)) return step;
    if (is_counted(step) || step == last) due = step;
  }
  const bool is_time = !last && timed_ && checkpointer_.is_met(*timed_);
  return is_time && checkpointer_.newest() > evaluated_ ? checkpointer_.newest() : due;
}

int EvalScheduler::fitness(const Replica& replica, bool is_training) const {
  if (replica.name().role == Role::worker) return is_training ? 0 : 1;
  if (replica.name().role != Role::evaluator) return 0;
  // The master's own evaluator shares its host, and is there in case the cluster has no other.
  return replica.identity.supervisor == context_.config.hello.identity.supervisor ? 2 : 3;
}

void EvalScheduler::conclude(Step step, const EvalRun::Outcome& outcome, std::optional<Step> last) {
  if (outcome.found_damage) checkpointer_.distrust(step);
  // A rollback may have found the checkpoint damaged. It will be saved again.
  if (!checkpointer_.published().contains(step)) return;
  const bool is_counted_point = stops_early() && is_counted(step);
  if (!outcome.error.empty() && (is_counted_point || (stops_early() && step == last))) {
    failure_ =
        fmt::format("early stopping needs the evaluation of step {}: {}", step, outcome.error);
    return;
  }
  EvalHistory& eval_history = record_writer_.change().eval_history;
  entry_ = record_writer_.latest();
  // Evaluations by the clock must not affect early stopping, nor its best model.
  const bool counts = is_counted_point || step == last || !stops_early();
  if (counts) eval_history.step = step;
  if (!outcome.error.empty()) {
    return events_.warn(fmt::format("step {} was not evaluated: {}", step, outcome.error));
  }

  const double score = score_in(outcome.scores(), spec_.monitor);
  if (is_counted_point)
    eval_history.points.push_back(
        {.step = step, .score = score, .epochs = checkpointer_.epochs_at(step)});
  has_tried_best_ = false;
  const double best =
      eval_history.best ? score_in(eval_history.best->eval, spec_.monitor) : std::nan("");
  const bool is_best =
      counts && !is_best_unscored() && is_better(context_.config.model.goal, score, best);
  if (is_best) {
    eval_history.best = {.step = step, .eval = outcome.scores()};
    eval_history.is_best_exported = false;
  }
  events_.say(fmt::format("evaluated step {} on {}: {}{}", step,
                          counted(outcome.output.result.examples, "example"),
                          to_string(outcome.scores()), is_best ? "; the best so far" : ""));
  events_.note_evaluation(step, outcome.output.result.examples, outcome.scores(),
                          outcome.output.images);
}

void EvalScheduler::conclude_best(const EvalRun::Outcome& outcome) {
  const Step step = eval_history().best->step;
  if (!outcome.error.empty()) {
    has_tried_best_ = true;
    const std::string trouble = "best/ could not be evaluated again: " + outcome.error;
    if (!stops_early()) return events_.warn(trouble + "; it stays as it is");
    failure_ = trouble;
    return;
  }
  EvalHistory& eval_history = record_writer_.change().eval_history;
  entry_ = record_writer_.latest();
  eval_history.best = eval_history.exported = Evaluated{.step = step, .eval = outcome.scores()};
  // `eval.patience` counts afresh, with this as the score to beat. A later step is evaluated in its
  // turn.
  const double score = score_in(outcome.scores(), spec_.monitor);
  if (eval_history.points.empty() && step <= eval_history.step && !std::isnan(score)) {
    eval_history.points.push_back({.step = step, .score = score});
  }
  events_.say(fmt::format("evaluated best/ (step {}) again on {}: {}", step,
                          counted(outcome.output.result.examples, "example"),
                          to_string(outcome.scores())));
}

void EvalScheduler::export_best() {
  if (!failure_.empty()) return;
  if (!owes_best() || std::exchange(is_exporting_, true)) return;
  const Step step = eval_history().best->step;
  context_.runtime.run(
      Background::bulk_io,
      [this, step] {
        rows_read_ = 0;
        export_checkpoint(context_.store, kBestFolder, context_.config.model, step, rows_read_);
      },
      [this, step](const std::exception_ptr& error) {
        is_exporting_ = false;
        conclude_export(step, error);
        on_change_();
      });
}

void EvalScheduler::conclude_export(Step step, const std::exception_ptr& error) {
  if (is_outage(error)) {
    is_best_folder_in_doubt_ = true;
    if (!outage_began_) outage_began_ = context_.now();
    if (context_.now() - *outage_began_ < context_.config.wait_limit()) return;
  }
  outage_began_.reset();
  // best/ may become the export, which a full disk must not change.
  if (error && !is_damage(error) && stops_early()) {
    failure_ = fmt::format("early stopping needs step {} in best/: {}", step, message_of(error));
    return;
  }
  EvalHistory& eval_history = record_writer_.change().eval_history;
  entry_ = record_writer_.latest();
  if (is_damage(error)) checkpointer_.distrust(step);
  if (error) {
    events_.warn(fmt::format("step {} is the best so far, and could not be exported: {}", step,
                             message_of(error)));
    eval_history.best = eval_history.exported;
  }
  // best/ has one of two steps, so the earlier is written again.
  if (std::exchange(is_best_folder_in_doubt_, false) && error && eval_history.exported) {
    eval_history.exported.reset();
    return;
  }
  eval_history.is_best_exported = true;
  eval_history.exported = eval_history.best;
}

Limit EvalScheduler::limit() const {
  if (!skips_none()) return {};
  const std::optional<Step> unevaluated = first_counted_after(evaluated_);
  const Step from = unevaluated.value_or(checkpointer_.newest());
  Limit limit = next_evaluation(
      spec_, from, std::max(checkpointer_.epochs_at(from), unevaluated ? 0 : unsaved_epochs_));
  if (stops_early() && unevaluated && unevaluated != due_) limit.steps = unevaluated;
  if (early_end_.steps) limit.steps = std::min(limit.steps, early_end_.steps);
  if (early_end_.epochs) limit.epochs = std::min(limit.epochs, early_end_.epochs);
  return limit;
}

bool EvalScheduler::pins(Step step) const {
  // With early stopping the best step is the result, which the checkpoints alone must give.
  const auto is_of = [&](const std::optional<Evaluated>& model) {
    return model && model->step == step;
  };
  const bool is_needed_best = (is_of(eval_history().best) || is_of(eval_history().exported)) &&
                              (stops_early() || owes_best() || !record_writer_.is_durable(entry_));
  return is_needed_best || (run_ && run_->checkpoint() == step) ||
         (skips_none() && is_counted(step) && step > evaluated_);
}

}  // namespace holdfast
