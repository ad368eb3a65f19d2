#include "data/lanes/window_cache.h"

#include <algorithm>
#include <utility>

namespace holdfast {
namespace {

/// A lane that has missed so many turns has gone to another worker.
constexpr std::uint64_t kTurnsToForget = 1024;

}  // namespace

WindowCache::WindowCache(const RecordSource& source, const EntryWriter& writer,
                         const LanePlan& plan, bool has_epochs)
    : source_(source),
      writer_(writer),
      plan_(plan),
      has_epochs_(has_epochs),
      kept_(plan.varies_by_epoch() && plan.teams() == 1 && plan.rounds() == 2 ? source.blocks()
                                                                              : 0),
      thread_([this](const std::stop_token& stop) { work(stop); }) {}

std::shared_ptr<const Window> WindowCache::get(std::uint32_t lane, WindowId id) {
  if (!plan_.varies_by_epoch()) id.epoch = 0;
  Lock& hold = holds_[lane];
  hold.last_used = ++calls_;
  if (hold.current && hold.current->id == id) return hold.current->window;

  const std::shared_ptr<Slot> slot = order(id);
  hold.current = nullptr;
  hold.next = slot;
  std::erase_if(holds_, [&](const auto& entry) {
    return calls_ - entry.second.last_used > kTurnsToForget * holds_.size();
  });
  {
    std::unique_lock lock(mutex_);
    const auto queued =
        std::ranges::find_if(queue_, [&](const auto& entry) { return entry.lock() == slot; });
    if (queued != queue_.end()) std::rotate(queue_.begin(), queued, queued + 1);
    changed_.wait(lock, [&] { return slot->window || slot->error; });
  }
  if (slot->error) {
    // Whoever asks again should have it read again.
    std::erase_if(holds_, [&](const auto& entry) { return entry.second.next == slot; });
    std::rethrow_exception(slot->error);
  }

  hold.current = slot;
  std::optional<WindowId> next = after(id, *slot->window);
  if (!next && has_epochs_) {
    next = {.epoch = plan_.varies_by_epoch() ? id.epoch + 1 : 0, .team = id.team};
  }
  hold.next = next ? order(*next) : nullptr;
  return slot->window;
}

std::optional<WindowId> WindowCache::after(WindowId id, const Window& window) const {
  ++id.part;
  if (!window.is_last) return id;
  id.part = 0;
  return ++id.round < plan_.rounds() ? std::optional(id) : std::nullopt;
}

std::shared_ptr<WindowCache::Slot> WindowCache::find(WindowId id) const {
  for (const auto& [lane, hold] : holds_) {
    if (hold.current && hold.current->id == id) return hold.current;
    if (hold.next && hold.next->id == id) return hold.next;
  }
  return nullptr;
}

std::shared_ptr<WindowCache::Slot> WindowCache::order(WindowId id) {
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

void WindowCache::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const std::shared_ptr<Slot> slot = queue_.front().lock();
    queue_.pop_front();
    if (!slot) continue;
    lock.unlock();
    std::shared_ptr<const Window> window;
    std::exception_ptr error;
    try {
      window = std::make_shared<const Window>(read(*slot, stop));
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    slot->window = std::move(window);
    slot->error = error;
    changed_.notify_all();
  }
}

Window WindowCache::read(Slot& slot, const std::stop_token& stop) {
  std::unique_ptr<RoundReader> reader;
  if (const auto earlier = std::exchange(slot.earlier, nullptr))
    reader = std::move(earlier->reader);
  if (!reader) {
    // As after a takeover: the way to a later part leads through the earlier ones.
    const WindowId& id = slot.id;
    reader = std::make_unique<RoundReader>(source_, writer_, plan_,
                                           plan_.blocks_of(id.epoch, id.team, id.round), kept_);
    for (std::uint64_t part = 0; part < id.part; ++part) reader->next(stop);
  }
  Window window = reader->next(stop);
  if (!window.is_last) slot.reader = std::move(reader);
  return window;
}

}  // namespace holdfast
