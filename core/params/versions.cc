#include "core/params/versions.h"

#include <limits>
#include <utility>

#include "core/base/error.h"
#include "core/params/initializers.h"

namespace holdfast {
namespace {

BufferPool pool_of(const std::shared_ptr<VectorMath>& math, std::size_t count, Memory memory) {
  return BufferPool([=] { return math->allocate(count, memory); });
}

/// For a run of one of the pools' buffers, which a Version shows as constant.
std::span<float> writable(std::span<const float> run) {
  return {const_cast<float*>(run.data()), run.size()};
}

/// Under all-reduce, servers hold no weight, and so nothing of a provided optimizer.
bool is_provided(const Optimizer& optimizer, FloatRange range) {
  return optimizer.provided_tensors() > 0 && range.count > 0;
}

std::size_t state_floats_of(const Optimizer& optimizer, FloatRange range) {
  return is_provided(optimizer, range) ? optimizer.state_floats()
                                       : range.count * optimizer.slot_count();
}

}  // namespace

Versions::Versions(Optimizer optimizer, FloatRange range, Memory memory, std::size_t block_floats,
                   std::shared_ptr<VectorMath> math, Kept kept)
    : math_(std::move(math)),
      kept_(kept),
      optimizer_(std::move(optimizer)),
      range_(range),
      block_floats_(Blocks{.block_floats = block_floats}.run_floats(*math_)),
      weight_pool_(pool_of(math_, range.count, memory)),
      slot_pool_(pool_of(math_, state_floats_of(optimizer_, range), Memory::heap)) {
  weight_pool_.reserve(kept == Kept::last_two ? 3 : 2);  // One is a snapshot's.
  slot_pool_.reserve(2);
  if (is_provided(optimizer_, range)) mean_gradient_ = math_->allocate(range.count, Memory::heap);
}

void Versions::reset_unwritten(const Progress& progress, const Progress* previous) {
  unfinished_.reset();
  moved_ = {};
  written_tensors_ = 0;
  has_own_state_ = false;
  previous_.weights = newest_.weights = {};
  slots_.reset();
  slots_ = slot_pool_.take();
  newest_ = {.progress = progress, .weights = Payload::whole(weight_pool_.take())};
  if (previous == nullptr) return;
  previous_ = {.progress = *previous, .weights = Payload::whole(weight_pool_.take())};
}

void Versions::reset(const Progress& progress, const Fill& fill) {
  reset_unwritten(progress, nullptr);
  written_tensors_ = optimizer_.provided_tensors();
  const std::span<float> weights = writable(newest_.weights.values());
  if (math_->is_host()) return fill(weights, slots_->values());
  Buffer host_weights(weights.size(), Memory::heap);
  Buffer host_slots(slots_->values().size(), Memory::heap);
  fill(host_weights.values(), host_slots.values());
  math_->wait(fence_);
  math_->upload(host_weights.values(), weights);
  math_->upload(host_slots.values(), slots_->values());
}

void Versions::initialize(const ParameterLayout& layout, const Job& job) {
  reset(initial_progress(job.train), [&](std::span<float> weights, std::span<float> slots) {
    initialize_parameters(layout, RandomKey(job.seed).with("weights"), range_.offset, weights);
    if (has_provided_optimizer()) std::ranges::fill(slots, 0.0F);
    for (std::size_t slot = 0; slot < optimizer_.slot_count(); ++slot) {
      optimizer_.start(slot, range_.offset, slots.subspan(slot * range_.count, range_.count));
    }
  });
}

void Versions::set_previous(const Version& previous) {
  const std::shared_ptr<Buffer> weights = weight_pool_.take();
  math_->copy(previous.weights.values(), weights->values());
  previous_ = {.progress = previous.progress, .weights = Payload::whole(weights)};
  moved_ = {};
}

std::vector<std::span<const float>> Versions::state_in(const StatePiece& part) const {
  const auto [offset, count] = part.weights;
  std::vector<std::span<const float>> runs{newest_.weights.values().subspan(offset, count)};
  for (std::size_t slot = 0; slot < optimizer_.slot_count(); ++slot) {
    runs.emplace_back(slots_->values().subspan((slot * range_.count) + offset, count));
  }
  if (part.provided.count > 0)
    runs.emplace_back(slots_->values().subspan(part.provided.offset, part.provided.count));
  if (previous() != nullptr) runs.push_back(previous_.weights.values().subspan(offset, count));
  return runs;
}

void Versions::write_state(const StatePiece& part, std::span<const std::span<const float>> runs) {
  const auto places = state_in(part);
  expect(places.size() == runs.size(), "two copies have the same runs of state");
  for (std::size_t run = 0; run < runs.size(); ++run) {
    expect(runs[run].size() == places[run].size(), "a run of state fills its part");
    math_->copy(runs[run], writable(places[run]));
  }
  fence_ = math_->fence();
  written_tensors_ = part.tensors;
  has_own_state_ = false;
}

Progress& Versions::next_progress(std::span<const SliceReport> slices, const TrainSpec& train,
                                  const ParameterLayout& layout) {
  const Progress& newest = newest_.progress;
  if (moved_[0] && moved_[1] && next_.step + 2 == newest.step && next_.epoch == newest.epoch) {
    copy_without_cursors(newest, next_);
    for (const LaneId lane : {moved_[0].value(), moved_[1].value()})
      next_.cursors[index_of(lane)] = newest.cursors[index_of(lane)];
  } else {
    next_ = newest;
  }
  advance(next_, slices, train, layout);
  moved_[2] = slices.size() == 1 ? std::optional(slices.front().request.lane) : std::nullopt;
  return next_;
}

Versions::Target Versions::begin_update(double weight) {
  expect(!unfinished_, "an update follows one that is finished");
  previous_.weights = {};
  // The pool has one pointer, and we have one.
  const auto is_held = [](const auto& buffer) { return buffer.use_count() > 2; };
  const bool is_in_place = kept_ == Kept::newest && !is_held(newest_.weights.buffer);
  Target target{.weights = is_in_place ? std::const_pointer_cast<Buffer>(newest_.weights.buffer)
                                       : weight_pool_.take(),
                .slots = is_held(slots_) ? slot_pool_.take() : slots_,
                .gradient_scale = weight > 0 ? static_cast<float>(1 / weight) : 0};
  if (mean_gradient_ && target.slots != slots_)
    math_->copy(slots_->values(), target.slots->values());
  return target;
}

void Versions::update_block(const Target& target, FloatRange block,
                            std::span<const float> gradient) const {
  std::array<std::span<float>, kMaxSlots> slots;
  const std::size_t slot_count = optimizer_.slot_count();
  for (std::size_t slot = 0; slot < slot_count; ++slot) {
    const std::size_t start = (slot * range_.count) + block.offset;
    slots[slot] = target.slots->values().subspan(start, block.count);
    if (target.slots != slots_) {
      math_->copy(slots_->values().subspan(start, block.count), slots[slot]);
    }
  }
  const auto weights = newest_.weights.values().subspan(block.offset, block.count);
  const auto next_weights = target.weights->values().subspan(block.offset, block.count);
  if (gradient.empty()) {
    if (weights.data() != next_weights.data()) math_->copy(weights, next_weights);
    return;
  }
  if (mean_gradient_) {
    math_->scale_and_clamp(gradient, target.gradient_scale, std::numeric_limits<float>::infinity(),
                           mean_gradient_->values().subspan(block.offset, block.count));
  }
  optimizer_.apply({.offset = range_.offset + block.offset,
                    .gradient = gradient,
                    .weights = weights,
                    .next_weights = next_weights,
                    .slots = std::span(slots).first(slot_count)},
                   *math_);
}

void Versions::hand_over(const Target& target, const Progress& next) {
  fence_ = math_->fence();
  const Progress& before = newest_.progress;
  ProvidedUpdate update{.version = before.step,
                        .gradient = mean_gradient_->values(),
                        .weights = target.weights->values(),
                        .state = target.slots->values(),
                        .continues_last_step = has_own_state_};
  update.has_gradient.resize(optimizer_.provided_tensors());
  for (std::size_t tensor = 0; tensor < written_tensors_; ++tensor)
    update.has_gradient[tensor] = updates_of(next, tensor) > updates_of(before, tensor);
  unfinished_ = {target, next, std::move(update)};
}

void Versions::finish_provided(Fence done) {
  const Unfinished unfinished = std::exchange(unfinished_, std::nullopt).value();
  math_->follow(done);
  finish_update(unfinished.target, unfinished.next);
  has_own_state_ = true;
}

void Versions::finish_update(const Target& target, const Progress& next) {
  fence_ = math_->fence();
  if (kept_ == Kept::last_two) std::swap(previous_, newest_);
  if (&next == &next_) {
    std::swap(newest_.progress, next_);
    moved_ = {moved_[1], moved_[2], std::nullopt};
  } else {
    newest_.progress = next;
    moved_ = {};
  }
  newest_.weights = Payload::whole(target.weights);
  slots_ = target.slots;
}

}  // namespace holdfast
