#include "compute/cuda/stager.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <tuple>

namespace holdfast {
namespace {

constexpr std::size_t kMostSlots = 16;

/// One core copies a fifth of what the bus to a GPU can carry.
void copy_side_by_side(std::span<const std::byte> from, std::byte* to) {
  constexpr std::size_t kLeastBytesEach = std::size_t{3} << 20U;
  constexpr std::size_t kMostThreads = 6;
  const std::size_t threads =
      std::clamp<std::size_t>(from.size() / kLeastBytesEach, 1, kMostThreads);
  const auto copy_part = [&](std::size_t part) {
    const std::size_t first = from.size() * part / threads;
    std::memcpy(to + first, from.data() + first, (from.size() * (part + 1) / threads) - first);
  };
  std::vector<std::jthread> helpers;
  for (std::size_t part = 1; part < threads; ++part) helpers.emplace_back(copy_part, part);
  copy_part(0);
}

}  // namespace

void Stager::stage(const std::vector<float>& values) {
  unstage(values);
  Slot* slot = values.empty() ? nullptr : claim(values.size());
  if (slot == nullptr) return;
  fill(*slot, values);
  const std::scoped_lock lock(mutex_);
  slot->is_busy = false;
  slot->owner = &values;
  slot->count = values.size();
}

void Stager::unstage(const std::vector<float>& values) {
  const std::scoped_lock lock(mutex_);
  for (Slot& slot : slots_) {
    if (slot.owner == &values) slot.owner = nullptr;
  }
}

bool Stager::take(const std::vector<float>& values, std::span<float> to) {
  const std::scoped_lock lock(mutex_);
  const auto slot = std::ranges::find(slots_, &values, &Slot::owner);
  if (slot == slots_.end()) return false;
  slot->owner = nullptr;
  expect(slot->count == values.size() && to.size() <= slot->count, "what is staged is unchanged");
  if (to.empty()) return true;
  gpu_.make_queue_wait(GpuQueue::compute, slot->arrived);
  gpu_.copy(GpuQueue::compute, slot->on_device->data(), to.data(), to.size_bytes());
  gpu_.record(slot->taken, GpuQueue::compute);
  return true;
}

// The oldest free one that fits is best. Growing one waits for every queue, so a new one is next.
Stager::Slot* Stager::claim(std::size_t count) {
  const std::scoped_lock lock(mutex_);
  const auto drawback = [&](const Slot& slot) {
    const bool fits = slot.capacity >= count && slot.capacity / 4 <= count;
    return std::tuple(slot.is_busy || slot.owner != nullptr || !fits, slot.is_busy,
                      slot.owner != nullptr, slot.turn);
  };
  Slot* slot = slots_.empty() ? nullptr : &*std::ranges::min_element(slots_, {}, drawback);
  if (slot == nullptr || (std::get<0>(drawback(*slot)) && slots_.size() < kMostSlots)) {
    slot = &slots_.emplace_back();
    slot->arrived = gpu_.make_event();
    slot->taken = gpu_.make_event();
  }
  if (slot->is_busy) return nullptr;
  slot->is_busy = true;
  slot->owner = nullptr;
  slot->turn = ++turns_;
  return slot;
}

void Stager::fill(Slot& slot, std::span<const float> values) {
  if (!slot.pinned || slot.capacity < values.size()) {
    // The next batch may be a little longer.
    const std::size_t bytes = values.size_bytes() + (values.size() / 8 * sizeof(float));
    slot.pinned.emplace(gpu_, GpuPlace::pinned, bytes);
    slot.on_device.emplace(gpu_, GpuPlace::device, bytes);
    const std::scoped_lock lock(mutex_);
    slot.capacity = bytes / sizeof(float);
  }
  gpu_.wait(slot.arrived);
  copy_side_by_side(std::as_bytes(values), slot.pinned->data());
  gpu_.make_queue_wait(GpuQueue::upload, slot.taken);
  gpu_.copy(GpuQueue::upload, slot.pinned->data(), slot.on_device->data(), values.size_bytes());
  gpu_.record(slot.arrived, GpuQueue::upload);
}

}  // namespace holdfast
