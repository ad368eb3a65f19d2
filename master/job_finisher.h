#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "core/protocol/shard_client.h"
#include "fault/planner.h"
#include "master/eval_scheduler.h"

namespace holdfast {

/// What follows the last step: the last checkpoint, the export, and its evaluation. With early
/// stopping the export is the best model, and so waits for the last step's scores. It keeps nothing
/// on record, because a new master can do all of it again.
class JobFinisher {
 public:
  /// `on_change` is called when the export has been written, or has failed to be.
  JobFinisher(Context& context, EventLog& event_log, const Membership& membership,
              const Planner& planner, Checkpointer& checkpointer,
              const EvalScheduler& eval_scheduler, std::function<void()> on_change);

  /// Time is up: the job finishes with the checkpoint that it can have now.
  void cut_short();
  /// Returns the job's result once there is one.
  std::optional<Result> advance(const Overview& overview);
  /// The result if the export is written, without what is still being waited for.
  std::optional<Result> result_so_far() const;

  bool has_begun() const { return stage_ != Stage::training; }
  /// The last step, from when the export is being chosen or written. Training is then of no more
  /// use.
  std::optional<Step> last_step() const { return last_step_; }
  Activity activity() const;

  /// `received` and `closed` return true if `link` is to a server whose weights are being pulled.
  bool received(LinkId link, Message message, Payload payload);
  bool closed(LinkId link, std::string_view why);

 private:
  enum class Stage : std::uint8_t {
    training,
    saving,
    pulling,
    choosing,
    writing,
    evaluating,
    over
  };

  void follow_training(const Overview& overview);
  /// Tables are too large to pull, and early stopping has to evaluate the last step.
  void export_last_checkpoint(const Overview& overview);
  void export_from(Step step, EndedBy reason);
  void export_choice();
  void pull_weights(const Overview& overview);
  /// `write` runs in the background, writes the weights of step `exported`, and returns the
  /// progress at the last step.
  void write_export(Step exported, const std::function<Progress()>& write);
  /// Tells whether to try again after `error`, and otherwise ends the job with it.
  bool waits_out(const std::string& error);
  void await_evaluation();

  Context& context_;
  EventLog& events_;
  const Membership& membership_;
  const Planner& planner_;
  Checkpointer& checkpointer_;
  const EvalScheduler& eval_scheduler_;
  std::function<void()> on_change_;

  Stage stage_ = Stage::training;
  Checkpointer::Demand last_checkpoint_;
  std::optional<Checkpointer::Demand> cut_;
  std::optional<ShardClient> shards_;
  std::optional<Step> last_step_;
  EndedBy reason_ = EndedBy::length;
  std::optional<EvalRun> run_;
  bool has_saved_again_ = false;
  std::optional<Instant> outage_began_;
  std::atomic<std::uint64_t> rows_read_ = 0;
  Result result_;
};

}  // namespace holdfast
