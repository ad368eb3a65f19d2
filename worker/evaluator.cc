#include "worker/evaluator.h"

#include <utility>

#include "core/base/error.h"
#include "core/storage/file_names.h"
#include "core/storage/outage.h"
#include "worker/segment_weights.h"

namespace holdfast {

void Evaluator::take(const Evaluate& request, const Payload& sums) {
  next_.reset();
  if (request.task == report_.task) {
    owes_output_ = true;
  } else if (report_.is_done) {
    start({request, sums});
  } else {
    next_ = {request, sums};
  }
}

void Evaluator::start(const Task& task) {
  report_ = {.task = task.request.task};
  output_.reset();
  owes_output_ = true;
  examples_ = 0;
  advanced_ = context_.now();
  if (task.request.segment) server_rows_.begin(plan_.placement, task.request.checkpoint.value());
  auto output = std::make_shared<EvalOutput>();
  context_.runtime.run(
      Background::compute,
      [this, output, task] {
        *output = task.request.task.is_merge
                      ? EvalOutput{.scores = provider_.score(unpack_sums(task.sums))}
                      : evaluate(task.request);
      },
      [this, output](const std::exception_ptr& error) {
        // The master would take a report for the last word. A replica that ends is asked again.
        if (is_outage(error)) std::rethrow_exception(error);
        server_rows_.end();
        report_.is_done = true;
        report_.examples = output->result.examples;
        if (error) {
          report_.error = message_of(error);
          report_.found_damage = is_damage(error);
          context_.log("cannot evaluate: " + report_.error);
        } else {
          output_ = std::move(*output);
        }
        on_done_();
        if (const std::optional<Task> next = std::exchange(next_, std::nullopt)) start(*next);
      });
}

SavedWeights Evaluator::open_weights(const Evaluate& request) const {
  const Store& store = context_.store;
  const ParameterLayout& layout = context_.config.model.layout;
  if (request.checkpoint)
    return SavedWeights::of_checkpoint(store, read_manifest(store, *request.checkpoint), layout);
  return SavedWeights::of_export(store, request.is_of_best ? kBestFolder : kExportFolder, layout);
}

EvalOutput Evaluator::score_segment(const Evaluate& request) {
  const std::unique_ptr<WeightReader> weights =
      open_segment_weights(context_, request.checkpoint.value(), server_rows_);
  replace_data(provider_.open_segment(request.segment.value()));
  EvalOutput output;
  try {
    output.result = data_->evaluate(*weights, {.max_examples = request.max_examples}, examples_);
  } catch (const Error&) {
    replace_data(nullptr);
    throw;
  }
  replace_data(nullptr);
  output.scores = provider_.score(PartSums{std::exchange(output.result.sums, {})});
  return output;
}

EvalOutput Evaluator::evaluate(const Evaluate& request) {
  if (request.segment) return score_segment(request);
  const ProcessConfig& config = context_.config;
  if (loaded_for_ != request.task.run) {
    loaded_for_ = 0;
    weights_.reset();
    weights_.emplace(open_weights(request), config.model.layout, config.row_bounds.held);
    loaded_for_ = request.task.run;
  }
  if (!data_) replace_data(provider_.open_evaluation());

  EvalOutput output;
  const std::optional<std::uint32_t> part = request.task.part;
  try {
    if (config.job.eval.images && part.value_or(0) == 0)
      output.images = data_->draw_images(*weights_);
    output.result = data_->evaluate(*weights_, {part, request.max_examples}, examples_);
  } catch (const Error&) {
    replace_data(nullptr);  // Data that has failed once is opened afresh.
    throw;
  }
  if (!part) output.scores = provider_.score(PartSums{std::exchange(output.result.sums, {})});
  return output;
}

// The old evaluator is destroyed outside the lock, since that waits for its reads.
void Evaluator::replace_data(std::unique_ptr<PartEvaluator> data) {
  const std::scoped_lock lock(data_mutex_);
  data_.swap(data);
}

void Evaluator::describe(WorkerReport& report) {
  if (!report_.is_done) {
    const std::uint64_t examples = examples_;
    if (std::exchange(report_.examples, examples) != examples) advanced_ = context_.now();
    report.busy_for = context_.now() - advanced_;
    const std::scoped_lock lock(data_mutex_);
    report.reading = data_ && report.busy_for > kHeartbeat ? data_->waiting_for() : "";
  }
  report.evaluation = report_;
  if (report_.is_done && std::exchange(owes_output_, false)) report.evaluation.output = output_;
}

}  // namespace holdfast
