#include "worker/engine.h"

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
      is_busy_(true),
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
  is_busy_ = true;
  started_ = context_.now();
  task_slices_ = requests.size();
  version_ = version;
  weights_.assign(weights.begin(), weights.end());
  result_.gradient.reset();
  result_.slices.clear();
  for (const SliceRequest& request : requests) result_.slices.push_back({.request = request});
  const Subtree root{.count = static_cast<std::uint32_t>(requests.size())};
  while (scratch_.size() <= root.height()) scratch_.push_back(gradients_.take_free());

  context_.runtime.run(
      Background::compute,
      [this, root] {
        make_missing_scratch();
        has_sum_ = compute(root, 0, windows_[version_ % 2].show(weights_));
      },
      [this](const std::exception_ptr& error) {
        if (has_sum_) result_.gradient = scratch_.front();
        scratch_.clear();
        for (std::shared_ptr<Buffer>& buffer : std::exchange(made_, {}))
          gradients_.add(std::move(buffer));
        weights_.clear();
        const Duration took = context_.now() - started_;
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

bool Engine::compute(Subtree node, std::size_t depth, std::span<const float> weights) {
  const std::span<float> sum = scratch_[depth]->values();
  if (node.count > 1) {
    if (!compute(node.left(), depth, weights)) return compute(node.right(), depth, weights);
    if (compute(node.right(), depth + 1, weights)) add(sum, scratch_[depth + 1]->values(), sum);
    return true;
  }
  SliceReport& slice = result_.slices[node.first];
  slice.next = slice.request.from;
  if (slice.next.dry) return false;
  slice.next = data_->read(slice.request, batch_);
  slice.omitted = batch_.omitted;
  slice.damage = batch_.damage;
  if (batch_.size == 0) return false;
  const RandomKey noise = noise_for(context_.charter.job.seed, slice.request);
  const SliceLoss loss = model_->compute(batch_, noise, weights, {}, sum);
  slice.examples = static_cast<std::uint32_t>(batch_.size);
  slice.loss = loss.loss;
  slice.weight = loss.weight;
  return true;
}

void Engine::finish(const std::exception_ptr& error) {
  is_busy_ = false;
  bad_input_ = bad_input_or_rethrow(error);
  on_idle_();
}

void Engine::describe(WorkerReport& report) const {
  report.ready = is_ready_;
  report.slices = slices_;
  report.computed_for = computed_for_;
  report.busy_for =
      is_busy_ ? (context_.now() - started_) / static_cast<int>(task_slices_) : Duration{};
  report.reading.clear();
  if (is_ready_ && report.busy_for > kHeartbeat) report.reading = data_->waiting_for();
  if (!bad_input_.empty()) report.bad_input = bad_input_;
}

}  // namespace holdfast
