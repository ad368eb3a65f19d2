#include "params/versions.h"

#include <utility>

#include "base/copy.h"
#include "compute/device.h"

namespace holdfast {

Versions::Versions(Optimizer optimizer, FloatRange range, Memory memory, std::size_t block_floats)
    : optimizer_(std::move(optimizer)),
      range_(range),
      block_floats_(block_floats),
      weight_pool_(range.count, memory),
      slot_pool_(range.count * optimizer_.slot_count(), Memory::heap) {
  weight_pool_.reserve(3);  // The newest, the previous, and a snapshot's.
  slot_pool_.reserve(2);
}

void Versions::initialize(const ParameterLayout& layout, const Job& job) {
  reset(initial_progress(job.train), [&](std::span<float> weights, std::span<float> slots) {
    initialize_parameters(layout, RandomKey(job.seed).with("weights"), range_.offset, weights);
    for (std::size_t slot = 0; slot < optimizer_.slot_count(); ++slot) {
      optimizer_.start(slot, range_.offset, slots.subspan(slot * range_.count, range_.count));
    }
  });
}

void Versions::set_previous(const Version& previous) {
  const std::shared_ptr<Buffer> weights = weight_pool_.take();
  copy_floats(previous.weights.values(), weights->values());
  previous_ = {.progress = previous.progress, .weights = Payload::whole(weights)};
}

void Versions::offload(std::unique_ptr<Device> device) {
  device_ = std::make_unique<DeviceOptimizer>(std::move(device), range_.offset, range_.count,
                                              optimizer_.slot_count());
  if (slots_) load_device();
}

void Versions::load_device() {
  has_slots_on_device_ = false;
  if (device_) device_->load(newest_.weights.values(), slots_->values());
}

Payload Versions::slots() const {
  if (std::exchange(has_slots_on_device_, false)) device_->fetch_slots(slots_->values());
  return Payload::whole(slots_);
}

Versions::Target Versions::begin_update() {
  previous_.weights = {};
  const bool in_snapshot = slots_.use_count() > 2;  // The pool has one pointer, and we have one.
  return {.weights = weight_pool_.take(), .slots = in_snapshot ? slot_pool_.take() : slots_};
}

void Versions::update_block(const Target& target, FloatRange block,
                            std::span<const float> gradient) const {
  if (device_) return device_->put_gradient(block.offset, gradient);
  std::array<std::span<float>, kMaxSlots> slots;
  const std::size_t slot_count = optimizer_.slot_count();
  for (std::size_t slot = 0; slot < slot_count; ++slot) {
    const std::size_t start = (slot * range_.count) + block.offset;
    slots[slot] = target.slots->values().subspan(start, block.count);
    if (target.slots != slots_) {
      copy_floats(slots_->values().subspan(start, block.count), slots[slot]);
    }
  }
  const auto weights = newest_.weights.values().subspan(block.offset, block.count);
  const auto next_weights = target.weights->values().subspan(block.offset, block.count);
  if (gradient.empty()) {
    copy_floats(weights, next_weights);
    return;
  }
  optimizer_.apply({.offset = range_.offset + block.offset,
                    .gradient = gradient,
                    .weights = weights,
                    .next_weights = next_weights,
                    .slots = std::span(slots).first(slot_count)});
}

void Versions::finish_update(const Target& target, const Progress& next) {
  if (device_) device_->fetch_weights(target.weights->values());
  has_slots_on_device_ = device_ != nullptr;
  std::swap(previous_, newest_);
  newest_.progress = next;
  newest_.weights = Payload::whole(target.weights);
  slots_ = target.slots;
}

}  // namespace holdfast
