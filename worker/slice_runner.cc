#include "worker/slice_runner.h"

#include <algorithm>

#include "core/base/error.h"
#include "model/provider/prefetcher.h"

namespace holdfast {

RandomKey noise_for(std::uint64_t seed, const SliceRequest& request) {
  return RandomKey(seed)
      .with("noise")
      .with(index_of(request.lane))
      .with(request.from.epoch)
      .with(request.from.window)
      .with(request.from.taken);
}

SliceRunner::SliceRunner(Context& context, Workload workload, std::function<void()> on_idle)
    : context_(context),
      on_idle_(std::move(on_idle)),
      coding_(context.config.job.cluster.compression, workload.math),
      gradients_([this] { return make_buffer(context_.config.layout.size); }),
      packed_gradients_(
          [this] { return make_buffer(coding_.floats_for(context_.config.layout.size)); }),
      started_(context.now()),
      clock_(workload.clock),
      windows_{MappedWeights(context.config.layout.size),
               MappedWeights(context.config.layout.size)} {
  context_.runtime.run(
      Background::compute,
      [this, workload = std::move(workload)] {
        data_ = workload.open_data(Split::train);
        model_ = workload.make_model();
        if (workload.prefetches && !has_tables())
          data_ = make_prefetcher(std::move(data_), *model_);
        gradients_.reserve(1);
      },
      [this](const std::exception_ptr& error) {
        is_ready_ = !error;
        finish(error);
      });
}

void SliceRunner::start(std::span<const SliceRequest> requests, Step version,
                        std::span<const Payload> weights, EarlyPieces pieces, Fence fence) {
  // In async mode one version may stand for newer weights each time.
  if (is_abandoned_ || version != version_ || context_.config.job.train.mode == Mode::async) {
    held_weights_ = {};
  }
  is_abandoned_ = has_result_ = false;
  pieces_ = pieces;
  weights_fence_ = fence;
  is_new_task_ = true;
  read_for_ = read_meanwhile_ = {};
  stopwatch_.begin_task(version, context_.now());
  repeats_lanes_ = std::ranges::equal(requests, result_.slices, {}, &SliceRequest::lane,
                                      [](const SliceReport& slice) { return slice.request.lane; });
  task_slices_ = requests.size();
  version_ = version;
  weights_.assign(weights.begin(), weights.end());
  result_.gradient.reset();
  result_.slices.clear();
  for (const SliceRequest& request : requests) result_.slices.push_back({.request = request});
  if (has_tables()) return start_reading();
  batches_.resize(1);
  lookups_.resize(task_slices_);
  start_computing();
}

void SliceRunner::start_reading() {
  stage_ = Stage::reading;
  started_ = context_.now();
  context_.runtime.run(
      Background::compute,
      [this] {
        if (std::ranges::equal(ahead_, result_.slices, {}, &SliceReport::request,
                               &SliceReport::request)) {
          result_.slices = std::exchange(ahead_, {});
        } else {
          prepare(result_.slices);
        }
      },
      [this](const std::exception_ptr& error) {
        read_for_ = context_.now() - started_;
        if (error || is_abandoned_) {
          give_up();
          return finish(error);
        }
        stage_ = Stage::wanting_rows;
        on_idle_();
      });
}

void SliceRunner::read_ahead() {
  std::vector<SliceReport> next;
  for (const SliceReport& slice : result_.slices) {
    if (slice.next.dry) return;
    next.push_back({.request = slice.request});
    next.back().request.from = slice.next;
  }
  context_.runtime.run(
      Background::compute,
      [this, next]() mutable {
        prepare(next);
        ahead_ = std::move(next);
      },
      // What is wrong is met again if these slices are ever asked for.
      [](const std::exception_ptr& /*error*/) {});
}

void SliceRunner::prepare(std::vector<SliceReport>& slices) {
  ahead_.clear();
  batches_.resize(std::max(batches_.size(), slices.size()));
  lookups_.resize(std::max(lookups_.size(), slices.size()));
  for (std::size_t slice = 0; slice < slices.size(); ++slice) {
    read(slices[slice], batches_[slice]);
    finder_.find(context_.config.layout.tables, batches_[slice], lookups_[slice]);
  }
}

void SliceRunner::exchange(ShardClient& shards) {
  if (std::exchange(is_new_task_, false)) shards.forget_ahead();
  if (const auto end = finished_end(); end && pieces_ == EarlyPieces::pushed)
    shards.push_ahead(end->gradient, end->offset);
  if (stage_ == Stage::wanting_rows) {
    shards.pull_rows(version_, std::span(lookups_).first(task_slices_));
    stage_ = Stage::awaiting_rows;
  }
  if (stage_ != Stage::awaiting_rows) return;
  if (shards.rows_state() == ShardClient::RowsState::gone) return give_up();
  if (shards.rows_state() == ShardClient::RowsState::awaited) return;
  pulled_rows_.assign(shards.rows().begin(), shards.rows().end());
  start_computing();
}

std::optional<GradientEnd> SliceRunner::finished_end() const {
  return is_abandoned_ ? std::nullopt : finished_end_;
}

void SliceRunner::abandon() {
  is_abandoned_ = true;
  if (!is_working()) give_up();
}

void SliceRunner::give_up() {
  stage_ = Stage::idle;
  weights_.clear();
}

void SliceRunner::start_computing() {
  stage_ = Stage::computing;
  started_ = context_.now();
  const Subtree root{.count = static_cast<std::uint32_t>(task_slices_)};
  while (scratch_.size() <= root.height()) scratch_.push_back(gradients_.take_free());
  packed_ = packed_gradients_.take_free();
  row_sums_.resize(std::max(row_sums_.size(), scratch_.size()));

  go_on_computing([this] {
    make_missing_scratch();
    gather_rows();
    compute_nearly_all(windows_[version_ % 2].show(weights_));
    finish_piece();
  });
}

void SliceRunner::go_on_computing(std::function<void()> work) {
  context_.runtime.run(Background::compute, std::move(work),
                       [this](const std::exception_ptr& error) {
                         if (error || final_from_ == 0) return conclude(error);
                         finished_end_ = {outgoing(), final_from_, final_fence_};
                         go_on_computing([this] { finish_piece(); });
                         on_idle_();
                       });
}

void SliceRunner::conclude(const std::exception_ptr& error) {
  has_result_ = true;
  finished_end_.reset();
  result_.fence = final_fence_;
  if (sums_ > 0) {
    result_.gradient = outgoing();
    std::swap(result_.rows, row_sums_.front());
  } else {
    result_.rows.clear();
  }
  scratch_.clear();
  if (std::exchange(is_packed_new_, false)) packed_gradients_.add(packed_);
  packed_.reset();
  for (std::shared_ptr<Buffer>& buffer : std::exchange(made_, {}))
    gradients_.add(std::move(buffer));
  weights_.clear();
  pulled_rows_.clear();
  const Duration took = read_for_ + (context_.now() - started_);
  const Duration input = read_for_ + read_meanwhile_;
  stopwatch_.end_task(input, took - input, context_.now());
  slices_ += task_slices_;
  computed_for_ += took;
  slice_time_ = took / task_slices_;
  finish(error);
  if (has_tables() && repeats_lanes_ && is_idle()) read_ahead();
}

// Here, because touching a large model's pages takes longer than the node's thread may be away.
void SliceRunner::make_missing_scratch() {
  for (std::shared_ptr<Buffer>& buffer : scratch_) {
    if (buffer) continue;
    buffer = made_.emplace_back(gradients_.make());
  }
  if (!coding_.is_packed() || packed_) return;
  packed_ = packed_gradients_.make();
  is_packed_new_ = true;
}

void SliceRunner::read(SliceReport& report, Batch& batch) {
  report.next = report.request.from;
  batch.size = 0;
  if (report.next.dry) return;
  report.next = data_->read(report.request, batch);
  report.omitted = batch.omitted;
  report.damage = batch.damage;
}

// Each shard has a run of each list of ids, and its answer is those runs' rows, end to end.
void SliceRunner::gather_rows() {
  const std::vector<TableLayout>& tables = context_.config.layout.tables;
  for (std::size_t shard = 0; shard < pulled_rows_.size(); ++shard) {
    const IdRange range = IdRange::of(shard_at(shard), pulled_rows_.size());
    std::span<const float> rest = pulled_rows_[shard].values();
    for (std::vector<Lookup>& lookups : std::span(lookups_).first(task_slices_)) {
      for (std::size_t table = 0; table < tables.size(); ++table) {
        const std::vector<RowId>& ids = lookups[table].gradient.ids;
        const std::span<const RowId> run = range.within(ids);
        const std::size_t floats = run.size() * tables[table].width;
        const auto first = static_cast<std::size_t>(run.data() - ids.data());
        expect(floats <= rest.size(), "a shard answers for every id");
        std::copy_n(rest.data(), floats,
                    lookups[table].rows.data() + (first * tables[table].width));
        rest = rest.subspan(floats);
      }
    }
  }
}

bool SliceRunner::start_slice(std::size_t slice, std::size_t depth,
                              std::span<const float> weights) {
  Batch& batch = batches_[has_tables() ? slice : 0];
  if (!has_tables()) {
    const Instant began = clock_();
    read(result_.slices[slice], batch);
    read_meanwhile_ += clock_() - began;
  }
  if (batch.size == 0) return false;
  SliceReport& report = result_.slices[slice];
  const RandomKey noise = noise_for(context_.config.job.seed, report.request);
  model_->start(batch, noise, weights, lookups_[slice], scratch_[depth]->values());
  report.examples = static_cast<std::uint32_t>(batch.size);
  return true;
}

void SliceRunner::finish_slice(std::size_t slice, std::size_t depth) {
  const SliceLoss loss = model_->finish();
  result_.slices[slice].loss = loss.loss;
  result_.slices[slice].weight = loss.weight;
  std::vector<Lookup>& lookups = lookups_[slice];
  row_sums_[depth].resize(lookups.size());
  for (std::size_t table = 0; table < lookups.size(); ++table) {
    std::swap(row_sums_[depth][table], lookups[table].gradient);
  }
}

bool SliceRunner::compute(Subtree node, std::size_t depth, std::span<const float> weights) {
  if (node.count == 1) {
    if (!start_slice(node.first, depth, weights)) return false;
    model_->backward_to(0);
    finish_slice(node.first, depth);
    return true;
  }
  if (!compute(node.left(), depth, weights)) return compute(node.right(), depth, weights);
  if (compute(node.right(), depth + 1, weights)) {
    coding_.add(scratch_[depth]->values(), scratch_[depth + 1]->values(),
                scratch_[depth]->values());
    add_to(row_sums_[depth], row_sums_[depth + 1], spare_);
  }
  return true;
}

void SliceRunner::compute_nearly_all(std::span<const float> weights) {
  coding_.math().follow(weights_fence_);
  if (std::exchange(held_weights_, weights).data() != weights.data()) model_->hold_weights(weights);
  sums_ = 0;
  final_from_ = context_.config.layout.size;
  Subtree node{.count = static_cast<std::uint32_t>(task_slices_)};
  for (; node.count > 1; node = node.right()) {
    if (compute(node.left(), sums_, weights)) ++sums_;
  }
  is_paused_ = start_slice(node.first, sums_, weights);
  if (is_paused_) ++sums_;
}

void SliceRunner::finish_piece() {
  const Blocks& blocks = context_.config.blocks;
  const std::size_t end = final_from_;
  const std::size_t least =
      pieces_ == EarlyPieces::none
          ? end
          : std::max({blocks.piece_floats, blocks.block_floats, blocks.floats / Pieces::kMost});
  const std::size_t reached = is_paused_ ? model_->backward_to(end - std::min(end, least)) : 0;
  final_from_ = (reached + blocks.block_floats - 1) / blocks.block_floats * blocks.block_floats;
  const bool is_done = final_from_ == 0;
  if (is_done && is_paused_) finish_slice(task_slices_ - 1, sums_ - 1);

  const auto piece = [&](std::size_t depth) {
    return scratch_[depth]->values().subspan(final_from_, end - final_from_);
  };
  for (std::size_t depth = sums_; depth-- > 1;) {
    coding_.add(piece(depth - 1), piece(depth), piece(depth - 1));
    if (is_done) add_to(row_sums_[depth - 1], row_sums_[depth], spare_);
  }
  if (packed_ && sums_ > 0) {
    coding_.encode(piece(0), packed_->values().subspan(coding_.floats_for(final_from_),
                                                       coding_.floats_for(end - final_from_)));
  }
  final_fence_ = coding_.math().fence();
}

void SliceRunner::finish(const std::exception_ptr& error) {
  stage_ = Stage::idle;
  bad_input_ = bad_input_or_rethrow(error);
  on_idle_();
}

void SliceRunner::describe(WorkerReport& report) {
  report.slices = slices_;
  report.computed_for = computed_for_;
  report.spent = stopwatch_.report();
  report.busy_for =
      is_working() ? (context_.now() - started_) / static_cast<int>(task_slices_) : Duration{};
  report.reading.clear();
  if (is_ready_ && report.busy_for > kHeartbeat) report.reading = data_->waiting_for();
  if (!bad_input_.empty()) report.bad_input = bad_input_;
}

}  // namespace holdfast
