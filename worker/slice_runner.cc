#include "worker/slice_runner.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/params/pieces.h"

namespace holdfast {

SliceRunner::Pipeline::Pipeline(const Context& context, const Workload& workload,
                                RowChannel& channel)
    : computer(workload.provider.open_training(context.store)),
      math(workload.math),
      input(*computer, context.config.model.layout.tables, channel, workload.clock),
      sum(context.config, math, *computer, input),
      mappings{MappedWeights(context.config.blocks.floats),
               MappedWeights(context.config.blocks.floats)} {}

SliceRunner::SliceRunner(Context& context, const Workload& workload, std::function<void()> on_idle)
    : context_(context),
      on_idle_(std::move(on_idle)),
      channel_(workload.wake),
      ahead_(context, on_idle_) {
  stopwatch_.begin_stage(context.now());
  context_.runtime.run(
      Background::compute, [this, workload] { pipeline_.emplace(context_, workload, channel_); },
      [this](const std::exception_ptr& error) {
        is_ready_ = !error;
        finish(error);
      });
}

void SliceRunner::start(std::span<const SliceRequest> requests, Step version,
                        std::span<const Payload> weights, EarlyPieces pieces, Fence fence) {
  switch_segment();
  expect(!context_.config.job.data.follow || segment_ == requests.front().from.epoch,
         "a slice is of the plan's segment");
  if (is_abandoned_ || version != version_) forget_weights();
  is_abandoned_ = has_result_ = false;
  is_new_task_ = true;
  repeats_lanes_ = std::ranges::equal(requests, result_.slices, {}, &SliceRequest::lane,
                                      [](const SliceReport& slice) { return slice.request.lane; });
  slices_ = requests.size();
  version_ = version;
  weights_.assign(weights.begin(), weights.end());
  weights_fence_ = fence;
  pieces_ = pieces;
  result_.gradient.reset();
  result_.slices.clear();
  for (const SliceRequest& request : requests) result_.slices.push_back({.request = request});

  stopwatch_.begin_task(version, context_.now());
  channel_.open();
  pipeline_->input.reads_first() ? start_reading() : start_computing();
}

void SliceRunner::use_segment(std::optional<Segment> segment) {
  wanted_segment_ = std::move(segment);
  has_new_segment_ = true;
  switch_segment();
}

void SliceRunner::switch_segment() {
  if (!is_ready_ || stage_ != Stage::idle || !std::exchange(has_new_segment_, false)) return;
  segment_ = wanted_segment_ ? std::optional(wanted_segment_->number) : std::nullopt;
  bad_input_.clear();
  repeats_lanes_ = false;
  ahead_.clear();
  context_.runtime.run(
      Background::compute,
      [this, segment = wanted_segment_] { pipeline_->computer->use_segment(segment); },
      [](const std::exception_ptr& error) {
        if (error) std::rethrow_exception(error);
      });
}

void SliceRunner::start_reading() {
  const ReadAheadQueue::Task* ahead = ahead_.front();
  has_pulled_ahead_ = false;
  if (ahead != nullptr) {
    bank_ = ahead->bank;
    ahead_.pop();
  }
  if (ahead != nullptr && ahead->is_read && ahead->has(result_.slices)) {
    result_.slices = ahead->slices;
    has_pulled_ahead_ = ahead->has_pulled_rows;
    stage_ = Stage::wanting_rows;
    return;
  }
  stage_ = Stage::reading;
  stopwatch_.begin_stage(context_.now());
  context_.runtime.run(
      Background::compute,
      [this, ahead] {
        if (ahead == nullptr || !ahead->has(result_.slices))
          return pipeline_->input.read_all(bank_, result_.slices);
        result_.slices = ahead->slices;
      },
      [this](const std::exception_ptr& error) {
        stopwatch_.end_reading(context_.now());
        if (error || is_abandoned_) {
          give_up();
          return finish(error);
        }
        stage_ = Stage::wanting_rows;
        on_idle_();
      });
}

void SliceRunner::pull_ahead(ShardClient& shards) {
  ReadAheadQueue::Task* next = ahead_.front();
  if (stage_ != Stage::computing || is_abandoned_ || next == nullptr || !next->is_read ||
      !next->is_whole || std::exchange(next->has_pulled_rows, true)) {
    return;
  }
  shards.pull_rows_ahead(version_ + 1, pipeline_->input.lookups(next->bank, next->slices.size()));
}

void SliceRunner::exchange(ShardClient& shards) {
  if (std::exchange(is_new_task_, false)) shards.forget_ahead();
  if (const auto end = finished_end(); end && pieces_ == EarlyPieces::pushed) {
    shards.push_ahead(end->gradient, end->offset);
  }
  serve_channel(shards);
  if (stage_ == Stage::wanting_rows) {
    if (!has_pulled_ahead_ || !shards.take_rows_ahead(version_))
      shards.pull_rows(version_, pipeline_->input.lookups(bank_, slices_));
    stage_ = Stage::awaiting_rows;
  }
  if (stage_ != Stage::awaiting_rows) return;
  if (shards.rows_state() == ShardClient::RowsState::gone) return give_up();
  if (shards.rows_state() == ShardClient::RowsState::awaited) return;
  pulled_rows_.assign(shards.rows().begin(), shards.rows().end());
  start_computing();
}

void SliceRunner::serve_channel(ShardClient& shards) {
  if (const auto* lookups = stage_ == Stage::computing ? channel_.take_request() : nullptr) {
    shards.pull_rows(version_, {lookups, 1});
    stage_ = Stage::paused;
    paused_at_ = context_.now();
  }
  if (stage_ != Stage::paused) return;
  if (shards.rows_state() == ShardClient::RowsState::pulled) {
    pulled_rows_.assign(shards.rows().begin(), shards.rows().end());
    channel_.answer(pulled_rows_);
    return end_pause();
  }
  if (shards.rows_state() == ShardClient::RowsState::awaited) {
    const Duration limit = context_.config.wait_limit();
    if (context_.now() - paused_at_ < limit) return;
    context_.log("gives up a slice whose rows have not come in " + to_string(limit));
  }
  abandon();
}

void SliceRunner::end_pause() {
  stopwatch_.leave_out(context_.now() - paused_at_);
  stage_ = Stage::computing;
}

std::optional<GradientEnd> SliceRunner::finished_end() const {
  return is_abandoned_ ? std::nullopt : finished_end_;
}

void SliceRunner::abandon() {
  is_abandoned_ = true;
  channel_.close();
  if (stage_ == Stage::paused) end_pause();
  if (!is_working()) give_up();
}

void SliceRunner::give_up() {
  stage_ = Stage::idle;
  weights_.clear();
}

void SliceRunner::start_computing() {
  stage_ = Stage::computing;
  stopwatch_.begin_stage(context_.now());
  pipeline_->sum.reserve(slices_);
  compute([this] {
    Pipeline& pipeline = *pipeline_;
    pipeline.input.begin(bank_, pulled_rows_, slices_);
    const std::span<const float> weights = pipeline.mappings[version_ % 2].show(weights_);
    pipeline.math->follow(weights_fence_);
    if (std::exchange(held_weights_, weights).data() != weights.data())
      pipeline.computer->hold_weights(weights, version_);
    pipeline.sum.begin(result_.slices, weights);
    pipeline.sum.finish_piece(piece_floats());
  });
}

void SliceRunner::compute(std::function<void()> work) {
  context_.runtime.run(Background::compute, std::move(work),
                       [this](const std::exception_ptr& error) {
                         const SubtreeSum& sum = pipeline_->sum;
                         if (error || sum.final_from() == 0) return conclude(error);
                         finished_end_ = {sum.outgoing(), sum.final_from(), sum.fence()};
                         compute([this] { pipeline_->sum.finish_piece(piece_floats()); });
                         on_idle_();
                       });
}

std::size_t SliceRunner::piece_floats() const {
  const Blocks& blocks = context_.config.blocks;
  if (pieces_ == EarlyPieces::none) return blocks.floats;
  return std::max({blocks.piece_floats, blocks.block_floats, blocks.floats / Pieces::kMost});
}

void SliceRunner::conclude(const std::exception_ptr& error) {
  has_result_ = !channel_.has_refused();
  finished_end_.reset();
  pipeline_->sum.take(result_);
  weights_.clear();
  pulled_rows_.clear();
  const Duration reading_time = pipeline_->input.take_reading_time();
  // An error is then what became of the refusal, and a real one is met again.
  if (!has_result_) return finish(nullptr);
  const auto with_examples = std::ranges::count_if(
      result_.slices, [](const SliceReport& slice) { return slice.examples > 0; });
  stopwatch_.end_task(with_examples, reading_time, context_.now());
  finish(error);
  if (pipeline_->input.reads_first() && repeats_lanes_ && is_idle())
    ahead_.fill(pipeline_->input, result_.slices);
}

void SliceRunner::finish(const std::exception_ptr& error) {
  stage_ = Stage::idle;
  bad_input_ = bad_input_or_rethrow(error);
  switch_segment();
  on_idle_();
}

void SliceRunner::update(const ProvidedUpdate& update, Fence fence, OnUpdated on_updated) {
  updating_since_ = context_.now();
  auto outcome = std::make_shared<std::pair<std::optional<std::string>, Fence>>();
  context_.runtime.run(
      Background::compute,
      [this, &update, fence, outcome] {
        pipeline_->math->follow(fence);
        outcome->first = pipeline_->computer->update(update);
        outcome->second = pipeline_->math->fence();
      },
      [this, outcome, on_updated = std::move(on_updated)](const std::exception_ptr& error) {
        if (error) std::rethrow_exception(error);
        updating_since_.reset();
        on_updated(outcome->first, outcome->second);
      });
}

void SliceRunner::describe(WorkerReport& report) {
  stopwatch_.describe(report);
  report.busy_for =
      is_working() ? stopwatch_.stage_time(context_.now()) / static_cast<int>(slices_) : Duration{};
  if (updating_since_ && !is_working()) report.busy_for = context_.now() - *updating_since_;
  report.reading.clear();
  if (is_ready_ && report.busy_for > kHeartbeat)
    report.reading = pipeline_->computer->waiting_for();
  report.bad_input = bad_input_;
  report.segment = segment_;
}

}  // namespace holdfast
