#include "worker/engine.h"

#include <algorithm>

#include "base/error.h"
#include "compute/cpu/vector.h"

namespace holdfast {

RandomKey noise_for(std::uint64_t seed, const SliceRequest& request) {
  return RandomKey(seed)
      .with("noise")
      .with(index_of(request.lane))
      .with(request.from.epoch)
      .with(request.from.window)
      .with(request.from.taken);
}

Engine::Engine(Context& context, Workload workload, std::function<void()> on_idle)
    : context_(context),
      on_idle_(std::move(on_idle)),
      gradients_(context.charter.layout.size, context.charter.memory),
      started_(context.now()),
      windows_{WeightsWindow(context.charter.layout.size),
               WeightsWindow(context.charter.layout.size)} {
  context_.runtime.run(
      Background::compute,
      [this, workload = std::move(workload)] {
        data_ = workload.open_data(Split::train);
        model_ = workload.make_model();
        gradients_.reserve(1);
      },
      [this](const std::exception_ptr& error) {
        is_ready_ = !error;
        finish(error);
      });
}

void Engine::start(std::span<const SliceRequest> requests, Step version,
                   std::span<const Payload> weights) {
  is_abandoned_ = has_result_ = false;
  read_for_ = {};
  task_slices_ = requests.size();
  version_ = version;
  weights_.assign(weights.begin(), weights.end());
  result_.gradient.reset();
  result_.slices.clear();
  for (const SliceRequest& request : requests) result_.slices.push_back({.request = request});
  batches_.resize(std::max(batches_.size(), has_tables() ? task_slices_ : 1));
  lookups_.resize(std::max(lookups_.size(), task_slices_));
  has_tables() ? start_reading() : start_computing();
}

void Engine::start_reading() {
  stage_ = Stage::reading;
  started_ = context_.now();
  context_.runtime.run(
      Background::compute,
      [this] {
        for (std::size_t slice = 0; slice < task_slices_; ++slice) {
          read(slice, batches_[slice]);
          finder_.find(context_.charter.layout.tables, batches_[slice], lookups_[slice]);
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

void Engine::exchange_rows(ShardClient& shards) {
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

void Engine::abandon() {
  is_abandoned_ = true;
  if (!is_working()) give_up();
}

void Engine::give_up() {
  stage_ = Stage::idle;
  weights_.clear();
}

void Engine::start_computing() {
  stage_ = Stage::computing;
  started_ = context_.now();
  const Subtree root{.count = static_cast<std::uint32_t>(task_slices_)};
  while (scratch_.size() <= root.height()) scratch_.push_back(gradients_.take_free());
  row_sums_.resize(std::max(row_sums_.size(), scratch_.size()));

  context_.runtime.run(
      Background::compute,
      [this, root] {
        make_missing_scratch();
        gather_rows();
        has_sum_ = compute(root, 0, windows_[version_ % 2].show(weights_));
      },
      [this](const std::exception_ptr& error) {
        has_result_ = true;
        if (has_sum_) {
          result_.gradient = scratch_.front();
          std::swap(result_.rows, row_sums_.front());
        } else {
          result_.rows.clear();
        }
        scratch_.clear();
        for (std::shared_ptr<Buffer>& buffer : std::exchange(made_, {}))
          gradients_.add(std::move(buffer));
        weights_.clear();
        pulled_rows_.clear();
        const Duration took = read_for_ + (context_.now() - started_);
        slices_ += task_slices_;
        computed_for_ += took;
        slice_time_ = took / task_slices_;
        finish(error);
      });
}

// Here, because touching a large model's pages takes longer than the node's thread may be away.
void Engine::make_missing_scratch() {
  for (std::shared_ptr<Buffer>& buffer : scratch_) {
    if (buffer) continue;
    buffer = made_.emplace_back(
        std::make_shared<Buffer>(context_.charter.layout.size, context_.charter.memory));
  }
}

void Engine::read(std::size_t slice, Batch& batch) {
  SliceReport& report = result_.slices[slice];
  report.next = report.request.from;
  batch.size = 0;
  if (report.next.dry) return;
  report.next = data_->read(report.request, batch);
  report.omitted = batch.omitted;
  report.damage = batch.damage;
}

// Each shard has a run of each list of ids, and its answer is those runs' rows, end to end.
void Engine::gather_rows() {
  const std::vector<TableLayout>& tables = context_.charter.layout.tables;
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

bool Engine::compute(Subtree node, std::size_t depth, std::span<const float> weights) {
  const std::span<float> sum = scratch_[depth]->values();
  if (node.count > 1) {
    if (!compute(node.left(), depth, weights)) return compute(node.right(), depth, weights);
    if (compute(node.right(), depth + 1, weights)) {
      add(sum, scratch_[depth + 1]->values(), sum);
      add_to(row_sums_[depth], row_sums_[depth + 1], spare_);
    }
    return true;
  }
  Batch& batch = batches_[has_tables() ? node.first : 0];
  if (!has_tables()) read(node.first, batch);
  if (batch.size == 0) return false;
  SliceReport& slice = result_.slices[node.first];
  std::vector<Lookup>& lookups = lookups_[node.first];
  const RandomKey noise = noise_for(context_.charter.job.seed, slice.request);
  const SliceLoss loss = model_->compute(batch, noise, weights, lookups, sum);
  slice.examples = static_cast<std::uint32_t>(batch.size);
  slice.loss = loss.loss;
  slice.weight = loss.weight;
  row_sums_[depth].resize(lookups.size());
  for (std::size_t table = 0; table < lookups.size(); ++table) {
    std::swap(row_sums_[depth][table], lookups[table].gradient);
  }
  return true;
}

void Engine::finish(const std::exception_ptr& error) {
  stage_ = Stage::idle;
  bad_input_ = bad_input_or_rethrow(error);
  on_idle_();
}

void Engine::describe(WorkerReport& report) const {
  report.ready = is_ready_;
  report.slices = slices_;
  report.computed_for = computed_for_;
  report.busy_for =
      is_working() ? (context_.now() - started_) / static_cast<int>(task_slices_) : Duration{};
  report.reading.clear();
  if (is_ready_ && report.busy_for > kHeartbeat) report.reading = data_->waiting_for();
  if (!bad_input_.empty()) report.bad_input = bad_input_;
}

}  // namespace holdfast
