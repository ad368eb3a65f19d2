#include "master/job_finisher.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "checkpoint/exporter.h"
#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "core/storage/outage.h"
#include "master/result_writer.h"

namespace holdfast {
namespace {

int fitness_to_share(const Replica& replica) {
  if (replica.name().role == Role::ps) return 0;
  return replica.quarantined_at || !replica.work.ready ? 1 : 2;
}

Activity writing(Activity::Kind kind, const std::string& name, std::uint64_t rows_read) {
  return {{.kind = kind, .count = rows_read},
          "writing " + name + (rows_read > 0 ? ", " + counted(rows_read, "row") + " read" : "")};
}

Placement holders_of_weights(Placement placement) {
  if (!placement.group.members.empty()) {
    placement.shards = {{.primary = placement.group.members.front().holder}};
  }
  return placement;
}

EndedBy reason_for(const Progress& last, const Job& job) {
  return is_finished(last.step, last.epoch, job.train) ? EndedBy::length : EndedBy::early_stopping;
}

}  // namespace

JobFinisher::JobFinisher(Context& context, EventLog& event_log, const Membership& membership,
                         const Planner& planner, Checkpointer& checkpointer,
                         const EvalScheduler& eval_scheduler, std::function<void()> on_change)
    : context_(context),
      events_(event_log),
      membership_(membership),
      planner_(planner),
      checkpointer_(checkpointer),
      eval_scheduler_(eval_scheduler),
      on_change_(std::move(on_change)) {}

void JobFinisher::cut_short() {
  if (!cut_) cut_ = checkpointer_.demand();
}

std::optional<Result> JobFinisher::advance(const Overview& overview) {
  if (stage_ < Stage::choosing) follow_training(overview);
  if (stage_ == Stage::choosing) export_choice();
  if (stage_ == Stage::evaluating) await_evaluation();
  const bool is_tidy = eval_scheduler_.is_idle() && checkpointer_.is_met(last_checkpoint_);
  const bool is_over = stage_ == Stage::over && (is_tidy || !result_.error.empty());
  return is_over ? std::optional(result_) : std::nullopt;
}

std::optional<Result> JobFinisher::result_so_far() const {
  return stage_ >= Stage::evaluating ? std::optional(result_) : std::nullopt;
}

void JobFinisher::follow_training(const Overview& overview) {
  if (overview.is_whole && overview.is_finished) {
    if (stage_ == Stage::training) {
      last_checkpoint_ = checkpointer_.demand();
      stage_ = Stage::saving;
    }
    if (context_.config.has_tables() || eval_scheduler_.stops_early()) {
      return export_last_checkpoint(overview);
    }
    // A write that hangs must not cost the model. The job still waits for it afterwards.
    const ClusterOptions& options = context_.config.job.cluster;
    const Duration timeout =
        from_seconds(std::min(options.stuck_seconds, options.wait_seconds / 2));
    if (checkpointer_.is_met(last_checkpoint_) ||
        context_.now() - last_checkpoint_.made > timeout) {
      pull_weights(overview);
    }
    return;
  }
  stage_ = Stage::training;
  shards_.reset();
  if (!cut_ || !checkpointer_.is_met_or_timed_out(*cut_) || checkpointer_.is_publishing()) return;
  const Step step = checkpointer_.newest();
  if (step == 0) {
    result_ = {.exit_status = kStopped,
               .error = "train.max_seconds passed before any step was saved",
               .resumable = true};
    stage_ = Stage::over;
    return;
  }
  export_from(step, EndedBy::max_seconds);
}

void JobFinisher::export_last_checkpoint(const Overview& overview) {
  if (!checkpointer_.is_met(last_checkpoint_)) return;
  if (checkpointer_.newest() == overview.step()) {
    return export_from(overview.step(), reason_for(*overview.last->progress, context_.config.job));
  }
  if (!checkpointer_.has_failed()) {
    last_checkpoint_ = checkpointer_.demand();  // A rollback has met the last demand.
    return;
  }
  if (!waits_out(checkpointer_.last_error())) return;
  checkpointer_.save_again(overview.step(), "the export needs the last checkpoint");
  stage_ = Stage::training;
}

bool JobFinisher::waits_out(const std::string& error) {
  const bool may_pass = tells_of_outage(error);
  if (may_pass && !outage_began_) outage_began_ = context_.now();
  if (may_pass && context_.now() - *outage_began_ < context_.config.wait_limit()) return true;
  stage_ = Stage::over;
  result_ = {.exit_status = may_pass ? kStopped : kFailed,
             .error = "the model could not be exported: " + error,
             .resumable = true};
  return false;
}

void JobFinisher::export_from(Step step, EndedBy reason) {
  last_step_ = step;
  reason_ = reason;
  stage_ = Stage::choosing;
}

void JobFinisher::export_choice() {
  if (eval_scheduler_.stops_early() && !eval_scheduler_.has_decided()) return;
  const Step step = last_step_.value();
  if (eval_scheduler_.stops_early() && eval_scheduler_.best()) {
    return write_export(eval_scheduler_.best()->step, [&context = context_, step] {
      Progress progress = read_manifest(context.store, step).progress;
      export_best(context.store, context.config.model);
      return progress;
    });
  }
  write_export(step, [this, step] {
    return export_checkpoint(context_.store, kExportFolder, context_.config.model, step,
                             rows_read_);
  });
}

void JobFinisher::pull_weights(const Overview& overview) {
  stage_ = Stage::pulling;
  const Placement& placement = planner_.plan().placement;
  if (!shards_ || shards_->view() != placement.view) {
    shards_.emplace(context_, holders_of_weights(placement), context_.config.blocks)
        .pull(overview.step());
  }
  shards_->redial();
  if (!shards_->is_pulled()) return;

  const Progress& progress = shards_->answers().front().progress;
  last_step_ = progress.step;
  reason_ = reason_for(progress, context_.config.job);
  write_export(progress.step,
               [&context = context_, progress,
                weights = std::vector(shards_->weights().begin(), shards_->weights().end())] {
                 std::vector<std::span<const float>> shards;
                 shards.reserve(weights.size());
                 for (const Payload& shard : weights) shards.push_back(shard.values());
                 export_weights(context.store, kExportFolder, context.config.model, shards);
                 return progress;
               });
}

void JobFinisher::write_export(Step exported, const std::function<Progress()>& write) {
  stage_ = Stage::writing;
  auto progress = std::make_shared<Progress>();
  auto had_onnx = std::make_shared<bool>(false);
  context_.runtime.run(
      Background::bulk_io,
      [&store = context_.store, progress, had_onnx, write] {
        *had_onnx = remove_onnx(store, "");
        *progress = write();
      },
      [this, progress, had_onnx, exported, write](const std::exception_ptr& error) {
        shards_.reset();
        if (*had_onnx) {
          events_.say(
              fmt::format("removed {}, which had older weights; `holdfast export` writes it again",
                          context_.store.locate(kOnnxFile)));
        }
        if (is_damage(error) && reason_ != EndedBy::max_seconds &&
            !std::exchange(has_saved_again_, true)) {
          checkpointer_.save_again(*std::exchange(last_step_, std::nullopt), message_of(error));
          stage_ = Stage::training;
          return on_change_();
        }
        if (error) {
          if (!waits_out(message_of(error))) return on_change_();
          events_.warn(message_of(error) + "; trying again");
          return write_export(exported, write);
        }
        stage_ = Stage::over;
        result_ = {.ended_by = reason_, .export_step = exported};
        take_totals(*progress, context_.config.model, result_);
        events_.say("exported " + context_.store.locate(kWeightsFile));
        events_.note("export", {{"step", exported}});
        if (context_.config.model.has_eval_data) {
          stage_ = Stage::evaluating;
          run_ = EvalRun::of_export(context_, membership_);
        }
        on_change_();
      });
}

void JobFinisher::await_evaluation() {
  // A replica takes one request at a time, so the bounded evaluations go first.
  if (!eval_scheduler_.is_idle()) return run_->ask_again();
  const std::optional<EvalRun::Outcome> outcome = run_->advance(fitness_to_share);
  if (!outcome) return;
  stage_ = Stage::over;
  if (!outcome->error.empty()) {
    return events_.warn(fmt::format(
        "the model is exported, but could not be evaluated: {}; `holdfast evaluate` can try again",
        outcome->error));
  }
  const auto& [totals, scores, images] = outcome->output;
  result_.set_eval(context_.config.model, totals, scores);
  // A followed job's curves are of its segments.
  if (result_.export_step == result_.steps && !context_.config.job.data.follow) {
    events_.note_evaluation(result_.steps, totals.examples, result_.eval, images);
  } else {
    events_.note_evaluation(result_.export_step, totals.examples, result_.eval);
  }
}

Activity JobFinisher::activity() const {
  using Kind = Activity::Kind;
  const auto saving = [] { return Activity{{Kind::saving}, "writing the last checkpoint"}; };
  switch (stage_) {
    case Stage::training:
      return cut_ ? saving() : Activity{};
    case Stage::saving:
      return saving();
    case Stage::pulling:
      return {{Kind::pulling_weights},
              fmt::format("waiting for the final weights from the {}",
                          planner_.topology().workers_hold_state() ? "workers" : "servers")};
    case Stage::writing:
      return writing(Kind::writing_export, context_.store.locate(kWeightsFile), rows_read_);
    case Stage::choosing:
    case Stage::evaluating:
    case Stage::over:
      break;
  }
  if (eval_scheduler_.is_idle()) return stage_ == Stage::evaluating ? run_->activity() : saving();
  return eval_scheduler_.activity().value_or(
      writing(Kind::writing_best, context_.store.locate(kBestFolder), eval_scheduler_.rows_read()));
}

bool JobFinisher::received(LinkId link, Message message, Payload payload) {
  return shards_ && shards_->received(link, message, std::move(payload));
}

bool JobFinisher::closed(LinkId link, std::string_view why) {
  return shards_ && shards_->closed(link, why);
}

}  // namespace holdfast
