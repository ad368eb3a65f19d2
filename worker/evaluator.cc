#include "worker/evaluator.h"

#include <algorithm>
#include <limits>

#include "core/base/error.h"
#include "core/storage/file_names.h"
#include "model/metrics/evaluation.h"
#include "model/provider/eval_images.h"

namespace holdfast {

EvalResult evaluate(const Job& job, Dataset& data, SavedWeights& weights, const Evaluate& request,
                    std::atomic<std::uint64_t>& examples) {
  std::vector<SliceRequest> lanes;
  for (std::uint32_t part = 0; part < kEvaluationParts; ++part) {
    if (request.task.part.value_or(part) != part) continue;
    lanes.push_back({.lane = lane_at(part), .lanes = kEvaluationParts});
  }
  const std::uint64_t most =
      request.max_examples > 0 ? request.max_examples : std::numeric_limits<std::uint64_t>::max();
  Evaluation evaluation(job, kEvaluationParts);
  const std::uint64_t batch_size = evaluation.batch_size();
  std::vector<Batch> batches(weights.batches_at_once());
  std::vector<LaneId> sources(batches.size());
  std::size_t waiting = 0;
  const auto score_waiting = [&] {
    const std::span<const Batch> ready = std::span(batches).first(std::exchange(waiting, 0));
    weights.prepare(ready);
    for (std::size_t i = 0; i < ready.size(); ++i) {
      evaluation.add(ready[i], weights.dense(), weights.look_up(ready[i]), index_of(sources[i]));
      examples = evaluation.examples();
    }
  };

  Omissions omitted;
  std::string damage;
  for (std::uint64_t read = 0; !lanes.empty() && read < most;) {
    for (std::size_t turn = 0; turn < lanes.size() && read < most; ++turn) {
      const std::uint64_t share = ((most - read - 1) / (lanes.size() - turn)) + 1;
      lanes[turn].examples = static_cast<std::uint32_t>(std::min(share, batch_size));
      sources[waiting] = lanes[turn].lane;
      Batch& batch = batches[waiting++];
      lanes[turn].from = data.read(lanes[turn], batch);
      read += batch.size;
      omitted += batch.omitted;
      if (!batch.damage.empty()) damage = batch.damage;
      if (omitted.damaged > job.data.max_bad_records) {
        throw InputError(too_much_damage(job.data, batch.damage));
      }
      if (waiting == batches.size()) score_waiting();
    }
    std::erase_if(lanes, [](const SliceRequest& lane) { return lane.from.dry; });
  }
  score_waiting();
  return {.examples = evaluation.examples(),
          .findings = request.task.part ? ScoresOrSums{.sums = evaluation.sums()}
                                        : ScoresOrSums{.scores = evaluation.scores()},
          .omitted = omitted,
          .damage = damage};
}

void Evaluator::take(const Evaluate& request) {
  next_.reset();
  if (request.task == report_.task) {
    owes_sums_ = true;
  } else if (report_.is_done) {
    start(request);
  } else {
    next_ = request;
  }
}

void Evaluator::start(const Evaluate& request) {
  report_ = {.task = request.task};
  owes_sums_ = true;
  examples_ = 0;
  advanced_ = context_.now();
  auto outcome = std::make_shared<EvaluationReport>();
  context_.runtime.run(
      Background::compute, [this, outcome, request] { work(request, *outcome); },
      [this, outcome](const std::exception_ptr& error) {
        report_.is_done = true;
        report_.tally = std::move(outcome->tally);
        report_.eval_images = std::move(outcome->eval_images);
        if (error) {
          report_.error = message_of(error);
          report_.found_damage = is_damage(error);
          context_.log("cannot evaluate: " + report_.error);
        }
        on_done_();
        if (const std::optional<Evaluate> next = std::exchange(next_, std::nullopt)) start(*next);
      });
}

void Evaluator::work(const Evaluate& request, EvaluationReport& outcome) {
  const ProcessConfig& config = context_.config;
  if (loaded_for_ != request.task.run) {
    const Store& store = context_.store;
    const std::uint64_t held = config.row_bounds.held;
    loaded_for_ = 0;
    weights_.reset();
    weights_ =
        request.checkpoint
            ? SavedWeights::of_checkpoint(store, read_manifest(store, *request.checkpoint),
                                          config.layout, held)
            : SavedWeights::of_export(store, request.is_of_best ? kBestFolder : kExportFolder,
                                      config.layout, held);
    loaded_for_ = request.task.run;
  }
  if (!data_) replace_data(workload_.open_data(Split::eval));
  try {
    if (config.job.eval.images && request.task.part.value_or(0) == 0) {
      outcome.eval_images = draw_eval_images(config.job, *data_, kEvaluationParts, *weights_);
    }
    outcome.tally = evaluate(config.job, *data_, *weights_, request, examples_);
  } catch (const Error&) {
    replace_data(nullptr);  // Data that has failed once is opened afresh.
    throw;
  }
}

// The old one is closed outside the lock, since that waits for its reads.
void Evaluator::replace_data(std::unique_ptr<Dataset> data) {
  const std::scoped_lock lock(data_mutex_);
  data_.swap(data);
}

void Evaluator::describe(WorkerReport& report) {
  if (!report_.is_done) {
    const std::uint64_t examples = examples_;
    if (std::exchange(report_.tally.examples, examples) != examples) advanced_ = context_.now();
    report.busy_for = context_.now() - advanced_;
    const std::scoped_lock lock(data_mutex_);
    report.reading = data_ && report.busy_for > kHeartbeat ? data_->waiting_for() : "";
  }
  if (report_.is_done && std::exchange(owes_sums_, false)) {
    report.evaluation = report_;
    return;
  }
  ScoresOrSums findings = std::exchange(report_.tally.findings, {});
  std::vector<EvalImage> eval_images = std::exchange(report_.eval_images, {});
  report.evaluation = report_;
  report_.tally.findings = std::move(findings);
  report_.eval_images = std::move(eval_images);
}

}  // namespace holdfast
