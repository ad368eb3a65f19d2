#include "master/eval_scheduler.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "checkpoint/exporter.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"

namespace holdfast {
namespace {

double score_in(const Scores& scores, std::string_view name) {
  const auto found = std::ranges::find(scores, name, &Scores::value_type::first);
  return found == scores.end() ? std::nan("") : found->second;
}

}  // namespace

Examiner::Examiner(Context& context, Journal& journal, Ledger& ledger, const Membership& membership,
                   Checkpointer& checkpointer, std::function<void()> on_change)
    : context_(context),
      spec_(context.charter.job.eval),
      journal_(journal),
      ledger_(ledger),
      membership_(membership),
      checkpointer_(checkpointer),
      on_change_(std::move(on_change)),
      is_enabled_(evaluates_periodically(context.charter.job)),
      last_begun_(context.now()) {
  take_stock();
}

void Examiner::take_stock() {
  graded_ = grading().step;
  if (stops_early()) early_end_ = early_stop(spec_, grading().grades);
}

bool Examiner::is_counted(Step step) const {
  if (spec_.every_steps) return step % *spec_.every_steps == 0;
  return spec_.every_epochs && checkpointer_.ends_epoch(step) &&
         checkpointer_.epochs_at(step) % *spec_.every_epochs == 0;
}

void Examiner::advance(const Overview& overview, std::optional<Step> last) {
  if (!is_enabled_) return;
  knows_last_ = last.has_value();
  if (sitting_) {
    const bool is_training = !last && !overview.is_held;
    const std::optional<Step> step = sitting_->checkpoint();
    if (const auto outcome = sitting_->advance(
            [&](const Replica& replica) { return fitness(replica, is_training); })) {
      sitting_.reset();
      step ? conclude(*step, *outcome, last) : conclude_best(*outcome);
    }
  }
  is_idle_ = false;
  if (!ledger_.is_durable(entry_) && (stops_early() || ledger_.error().empty())) return;
  take_stock();
  export_best();
  if (!last) ask_for_checkpoints(overview);
  // A checkpoint that is being published may prune the one that would be chosen.
  if (sitting_ || is_exporting_ || checkpointer_.is_publishing() || !failure_.empty()) return;

  if (is_best_unscored() && !has_tried_best_) {
    sitting_ = Sitting::of_best(context_, membership_);
    return advance(overview, last);
  }
  const std::optional<Step> due = next_due(last);
  is_idle_ = !due;
  if (!due) return;
  sitting_ = Sitting::of_checkpoint(context_, membership_, *due);
  last_begun_ = context_.now();
  timed_.reset();
  advance(overview, last);
}

void Examiner::ask_for_checkpoints(const Overview& overview) {
  if (timed_ && checkpointer_.is_met(*timed_) && checkpointer_.newest() <= graded_) {
    timed_.reset();  // Training has not moved since the last one.
    last_begun_ = context_.now();
  }
  if (spec_.every_seconds && !timed_ && !sitting_ &&
      context_.now() - last_begun_ > from_seconds(*spec_.every_seconds)) {
    timed_ = checkpointer_.demand();
  }
  if (!skips_none() || !overview.is_held || overview.step() <= checkpointer_.newest()) {
    awaited_.reset();
  } else if (!awaited_ || awaited_step_ != overview.step()) {
    awaited_step_ = overview.step();
    awaited_ = checkpointer_.demand();
  } else if (checkpointer_.is_met(*awaited_) && checkpointer_.has_failed()) {
    if (!stops_early()) {
      unsaved_epochs_ = overview.last->progress->epoch;
      return;
    }
    failure_ = fmt::format("early stopping needs the checkpoint of step {}: {}", overview.step(),
                           checkpointer_.last_error());
  }
}

std::optional<Step> Examiner::next_due(std::optional<Step> last) const {
  std::optional<Step> due;
  for (const Step step : checkpointer_.published()) {
    if (step <= graded_ || (last && step > *last)) continue;
    if (skips_none() && is_counted(step)) return step;
    if (is_counted(step) || step == last) due = step;
  }
  const bool is_time = !last && timed_ && checkpointer_.is_met(*timed_);
  return is_time && checkpointer_.newest() > graded_ ? checkpointer_.newest() : due;
}

int Examiner::fitness(const Replica& replica, bool is_training) const {
  if (replica.name().role == Role::worker) return is_training ? 0 : 1;
  if (replica.name().role != Role::evaluator) return 0;
  // The master's own shares its host, and is there in case the cluster has no other.
  return replica.identity.supervisor == context_.charter.hello.identity.supervisor ? 2 : 3;
}

void Examiner::conclude(Step step, const Sitting::Outcome& outcome, std::optional<Step> last) {
  if (outcome.found_damage) checkpointer_.distrust(step);
  // A rollback may have found it damaged. It will be saved again.
  if (!checkpointer_.published().contains(step)) return;
  const bool is_graded = stops_early() && is_counted(step);
  if (!outcome.error.empty() && (is_graded || (stops_early() && step == last))) {
    failure_ =
        fmt::format("early stopping needs the evaluation of step {}: {}", step, outcome.error);
    return;
  }
  Grading& grading = ledger_.change().grading;
  entry_ = ledger_.latest();
  // What the clock brings about must not bear on early stopping, nor on its best model.
  const bool counts = is_graded || step == last || !stops_early();
  if (counts) grading.step = step;
  if (!outcome.error.empty()) {
    return journal_.warn(fmt::format("step {} was not evaluated: {}", step, outcome.error));
  }

  const double score = score_in(outcome.scores, spec_.monitor);
  if (is_graded)
    grading.grades.push_back(
        {.step = step, .score = score, .epochs = checkpointer_.epochs_at(step)});
  has_tried_best_ = false;
  const double best = grading.best ? score_in(grading.best->eval, spec_.monitor) : std::nan("");
  const bool is_best = counts && !is_best_unscored() && is_better(spec_.monitor, score, best);
  if (is_best) {
    grading.best = {.step = step, .eval = outcome.scores};
    grading.is_best_exported = false;
  }
  journal_.say(fmt::format("evaluated step {} on {}: {}{}", step,
                           counted(outcome.examples, "example"), to_string(outcome.scores),
                           is_best ? "; the best so far" : ""));
  journal_.note_evaluation(step, outcome.examples, outcome.scores, outcome.illustrations);
}

void Examiner::conclude_best(const Sitting::Outcome& outcome) {
  const Step step = grading().best->step;
  if (!outcome.error.empty()) {
    has_tried_best_ = true;
    const std::string trouble = "best/ could not be evaluated again: " + outcome.error;
    if (!stops_early()) return journal_.warn(trouble + "; it stays as it is");
    failure_ = trouble;
    return;
  }
  Grading& grading = ledger_.change().grading;
  entry_ = ledger_.latest();
  grading.best = grading.exported = Evaluated{.step = step, .eval = outcome.scores};
  // Patience begins again, with this as the score to beat. A later step gets its grade in its turn.
  const double score = score_in(outcome.scores, spec_.monitor);
  if (grading.grades.empty() && step <= grading.step && !std::isnan(score)) {
    grading.grades.push_back({.step = step, .score = score});
  }
  journal_.say(fmt::format("evaluated best/ (step {}) again on {}: {}", step,
                           counted(outcome.examples, "example"), to_string(outcome.scores)));
}

void Examiner::export_best() {
  if (!failure_.empty()) return;
  if (!grading().best || grading().is_best_exported || std::exchange(is_exporting_, true)) return;
  const Step step = grading().best->step;
  context_.runtime.run(
      Background::bulk_io,
      [this, step] {
        rows_read_ = 0;
        export_checkpoint(context_.store, kBestFolder, context_.charter, step, rows_read_);
      },
      [this, step](const std::exception_ptr& error) {
        is_exporting_ = false;
        // It may become the export, which a full disk must not change.
        if (error && !is_damage(error) && stops_early()) {
          failure_ =
              fmt::format("early stopping needs step {} in best/: {}", step, message_of(error));
          return on_change_();
        }
        Grading& grading = ledger_.change().grading;
        entry_ = ledger_.latest();
        grading.is_best_exported = true;
        if (is_damage(error)) checkpointer_.distrust(step);
        if (error) {
          journal_.warn(fmt::format("step {} is the best so far, and could not be exported: {}",
                                    step, message_of(error)));
          grading.best = grading.exported;
        }
        grading.exported = grading.best;
        on_change_();
      });
}

Limit Examiner::limit() const {
  if (!skips_none()) return {};
  const std::set<Step>& published = checkpointer_.published();
  const auto ungraded = std::find_if(published.upper_bound(graded_), published.end(),
                                     [&](Step step) { return is_counted(step); });
  const bool is_waiting = ungraded != published.end();
  const Step from = is_waiting ? *ungraded : checkpointer_.newest();
  Limit limit = next_evaluation(
      spec_, from, std::max(checkpointer_.epochs_at(from), is_waiting ? 0 : unsaved_epochs_));
  if (early_end_.steps) limit.steps = std::min(limit.steps, early_end_.steps);
  if (early_end_.epochs) limit.epochs = std::min(limit.epochs, early_end_.epochs);
  return limit;
}

bool Examiner::pins(Step step) const {
  // With early stopping the best step is the result, which the checkpoints alone must give.
  const bool is_needed_best =
      grading().best && grading().best->step == step &&
      (stops_early() || !grading().is_best_exported || !ledger_.is_durable(entry_));
  return is_needed_best || (sitting_ && sitting_->checkpoint() == step) ||
         (skips_none() && is_counted(step) && step > graded_);
}

}  // namespace holdfast
