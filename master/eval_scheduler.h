#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "fault/checkpointer.h"
#include "master/eval_run.h"

namespace holdfast {

/// Has checkpoints evaluated beside training, keeps best/, and decides on early stopping.
///
/// An evaluation that comes due while another runs is skipped, unless the job stops early or
/// evaluates by epochs. Then training waits at each evaluation's step until that step has been
/// saved and the evaluation before has its scores. One that fails is a warning, or with early
/// stopping the job's failure.
class EvalScheduler {
 public:
  /// `on_change` is called when best/ has been written.
  EvalScheduler(Context& context, EventLog& event_log, RecordWriter& record_writer,
                const Membership& membership, Checkpointer& checkpointer,
                std::function<void()> on_change);

  /// `last` is the job's last step, once that is known. It is evaluated too, and none after it.
  void advance(const Overview& overview, std::optional<Step> last);

  /// How far training may go for now.
  Limit limit() const;
  bool stops_early() const { return is_enabled_ && spec_.patience; }
  /// Where training ends, once early stopping has decided.
  const Limit& early_end() const { return early_end_; }
  /// The last step has been evaluated, and best/ will not change any more.
  bool has_decided() const { return knows_last_ && is_idle_; }
  /// What best/ holds.
  const std::optional<Evaluated>& best() const { return eval_history().exported; }
  /// Whether this checkpoint is still needed.
  bool pins(Step step) const;
  /// A better model has been found, and best/ does not have it yet.
  bool owes_best() const { return eval_history().best && !eval_history().is_best_exported; }
  /// Nothing is being evaluated or exported, and nothing is due.
  bool is_idle() const { return is_idle_; }
  /// Nothing unless an evaluation is under way.
  std::optional<Activity> activity() const {
    return run_ ? std::optional(run_->activity()) : std::nullopt;
  }
  /// Set if early stopping lacks an evaluation that cannot be had.
  const std::string& failure() const { return failure_; }
  /// The rows that the export to best/ has read so far.
  std::uint64_t rows_read() const { return rows_read_; }

 private:
  bool skips_none() const { return stops_early() || (is_enabled_ && spec_.every_epochs); }
  bool is_counted(Step step) const;
  bool is_best_unscored() const { return eval_history().best && eval_history().best->eval.empty(); }
  const EvalHistory& eval_history() const { return record_writer_.record().eval_history; }

  void read_history();
  std::optional<Step> first_counted_after(Step step) const;
  /// Puts the next checkpoint to evaluate on record, and fails if the one on record is lost.
  void record_due();
  void ask_for_checkpoints(const Overview& overview);
  std::optional<Step> next_due(std::optional<Step> last) const;
  int fitness(const Replica& replica, bool is_training) const;
  void conclude(Step step, const EvalRun::Outcome& outcome, std::optional<Step> last);
  void conclude_best(const EvalRun::Outcome& outcome);
  void export_best();
  void conclude_export(Step step, const std::exception_ptr& error);

  Context& context_;
  const EvalSpec& spec_;
  EventLog& events_;
  RecordWriter& record_writer_;
  const Membership& membership_;
  Checkpointer& checkpointer_;
  std::function<void()> on_change_;
  bool is_enabled_;

  // Copied from the record once that is on disk. A score that a new master could lose must have no
  // effect.
  RecordWriter::Entry entry_ = RecordWriter::Entry::none;
  Step evaluated_ = 0;
  Step due_ = 0;
  Limit early_end_;

  std::optional<EvalRun> run_;
  Instant last_begun_;
  std::optional<Checkpointer::Demand> timed_;
  /// The checkpoint of the step at which training is paused.
  std::optional<Checkpointer::Demand> awaited_;
  Step awaited_step_ = 0;
  /// The end of this epoch could not be saved, and training goes on without its evaluation.
  std::uint64_t unsaved_epochs_ = 0;
  /// best/ could not be scored, and is tried again after another evaluation has worked.
  bool has_tried_best_ = false;
  bool knows_last_ = false;
  bool is_exporting_ = false;
  /// A write of best/ whose end is not known may have landed: an earlier master's, or one in an
  /// outage.
  bool is_best_folder_in_doubt_;
  /// When best/ first failed for an outage, unless it has been written since.
  std::optional<Instant> outage_began_;
  std::atomic<std::uint64_t> rows_read_ = 0;
  bool is_idle_ = true;
  std::string failure_;
};

}  // namespace holdfast
