#include "data/lanes/buffer_cache.h"

#include <algorithm>
#include <utility>

namespace holdfast {
namespace {

/// A lane that has missed so many turns has gone to another worker.
constexpr std::uint64_t kTurnsToForget = 1024;

}  // namespace

BufferCache::BufferCache(const RecordSource& source, const EntryWriter& writer,
                         const LanePlan& plan, bool has_epochs)
    : source_(source),
      writer_(writer),
      plan_(plan),
      has_epochs_(has_epochs),
      kept_(plan.varies_by_epoch() && plan.groups() == 1 && plan.block_sets() == 2 ? source.blocks()
                                                                                   : 0),
      thread_([this](const std::stop_token& stop) { work(stop); }) {}

std::shared_ptr<const ShuffleBuffer> BufferCache::get(std::uint32_t lane, BufferId id) {
  if (!plan_.varies_by_epoch()) id.epoch = 0;
  LaneSlots& slots = lanes_[lane];
  slots.last_used = ++calls_;
  if (slots.current && slots.current->id == id) return slots.current->buffer;

  const std::shared_ptr<Slot> slot = enqueue(id);
  slots.current = nullptr;
  slots.next = slot;
  std::erase_if(lanes_, [&](const auto& entry) {
    return calls_ - entry.second.last_used > kTurnsToForget * lanes_.size();
  });
  {
    std::unique_lock lock(mutex_);
    const auto queued =
        std::ranges::find_if(queue_, [&](const auto& entry) { return entry.lock() == slot; });
    if (queued != queue_.end()) std::rotate(queue_.begin(), queued, queued + 1);
    changed_.wait(lock, [&] { return slot->buffer || slot->error; });
  }
  if (slot->error) {
    // Whoever asks again should have it read again.
    std::erase_if(lanes_, [&](const auto& entry) { return entry.second.next == slot; });
    std::rethrow_exception(slot->error);
  }

  slots.current = slot;
  std::optional<BufferId> next = after(id, *slot->buffer);
  if (!next && has_epochs_) {
    next = {.epoch = plan_.varies_by_epoch() ? id.epoch + 1 : 0, .group = id.group};
  }
  slots.next = next ? enqueue(*next) : nullptr;
  return slot->buffer;
}

std::optional<BufferId> BufferCache::after(BufferId id, const ShuffleBuffer& buffer) const {
  ++id.part;
  if (!buffer.is_last) return id;
  id.part = 0;
  return ++id.block_set < plan_.block_sets() ? std::optional(id) : std::nullopt;
}

std::shared_ptr<BufferCache::Slot> BufferCache::find(BufferId id) const {
  for (const auto& [lane, slots] : lanes_) {
    if (slots.current && slots.current->id == id) return slots.current;
    if (slots.next && slots.next->id == id) return slots.next;
  }
  return nullptr;
}

std::shared_ptr<BufferCache::Slot> BufferCache::enqueue(BufferId id) {
  if (std::shared_ptr<Slot> known = find(id)) return known;
  auto slot = std::make_shared<Slot>(Slot{.id = id});
  if (id.part > 0) {
    --id.part;
    slot->earlier = find(id);
  }
  const std::scoped_lock lock(mutex_);
  queue_.push_back(slot);
  changed_.notify_all();
  return slot;
}

void BufferCache::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const std::shared_ptr<Slot> slot = queue_.front().lock();
    queue_.pop_front();
    if (!slot) continue;
    lock.unlock();
    std::shared_ptr<const ShuffleBuffer> buffer;
    std::exception_ptr error;
    try {
      buffer = std::make_shared<const ShuffleBuffer>(read(*slot, stop));
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    slot->buffer = std::move(buffer);
    slot->error = error;
    changed_.notify_all();
  }
}

ShuffleBuffer BufferCache::read(Slot& slot, const std::stop_token& stop) {
  std::unique_ptr<BufferFiller> filler;
  if (const auto earlier = std::exchange(slot.earlier, nullptr))
    filler = std::move(earlier->filler);
  if (!filler) {
    // A worker that takes a lane over can reach a later part only by reading the earlier ones.
    const BufferId& id = slot.id;
    filler = std::make_unique<BufferFiller>(
        source_, writer_, plan_, plan_.blocks_of(id.epoch, id.group, id.block_set), kept_);
    for (std::uint64_t part = 0; part < id.part; ++part) filler->next(stop);
  }
  ShuffleBuffer buffer = filler->next(stop);
  if (!buffer.is_last) slot.filler = std::move(filler);
  return buffer;
}

}  // namespace holdfast
