#include "params/device_optimizer.h"

#include <array>

#include "compute/device.h"
#include "params/optimizer.h"

namespace holdfast {

DeviceOptimizer::DeviceOptimizer(std::unique_ptr<Device> device, std::size_t offset,
                                 std::size_t count, std::size_t slot_count)
    : device_(std::move(device)),
      offset_(offset),
      weights_(device_->allocate(count)),
      gradient_(device_->allocate(count)),
      slots_(device_->allocate(count * slot_count)) {}

DeviceOptimizer::~DeviceOptimizer() = default;

void DeviceOptimizer::load(std::span<const float> weights, std::span<const float> slots) {
  device_->upload(weights, weights_->values());
  device_->upload(slots, slots_->values());
}

void DeviceOptimizer::put_gradient(std::size_t first, std::span<const float> values) {
  device_->upload(values, gradient_->values().subspan(first, values.size()));
}

void DeviceOptimizer::apply(const Optimizer& optimizer) {
  const std::span<float> weights = weights_->values();
  std::array<std::span<float>, kMaxSlots> slots;
  for (std::size_t slot = 0; slot < optimizer.slot_count(); ++slot) {
    slots[slot] = slots_->values().subspan(slot * weights.size(), weights.size());
  }
  optimizer.apply({.offset = offset_,
                   .gradient = gradient_->values(),
                   .weights = weights,
                   .next_weights = weights,
                   .slots = std::span(slots).first(optimizer.slot_count())},
                  device_.get());
}

void DeviceOptimizer::fetch_weights(std::span<float> weights) {
  device_->await(device_->download(weights_->values(), weights));
}

void DeviceOptimizer::fetch_slots(std::span<float> slots) {
  device_->await(device_->download(slots_->values(), slots));
}

}  // namespace holdfast
