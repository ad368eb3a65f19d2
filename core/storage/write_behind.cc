#include "core/storage/write_behind.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/awake_clock.h"
#include "core/base/error.h"
#include "core/base/thread.h"

namespace holdfast {
namespace {

constexpr std::size_t kMostWaitingBytes = std::size_t{4} << 20U;

bool is_within(std::string_view file, std::string_view name) {
  return name.empty() || file == name || (file.starts_with(name) && file[name.size()] == '/');
}

void throw_once(std::exception_ptr& error) {
  if (error) std::rethrow_exception(std::exchange(error, nullptr));
}

}  // namespace

WriteBehind::~WriteBehind() {
  const std::scoped_lock lock(mutex_);
  is_ending_ = true;
  changed_.notify_all();
}

WriteBehind::Slot& WriteBehind::slot_for(std::string_view name) {
  if (!thread_.joinable()) thread_ = start_thread("write-behind", [this] { work(); });
  changed_.notify_all();
  return slots_[std::string(name)];
}

void WriteBehind::replace(std::string_view name, std::string text) {
  const std::scoped_lock lock(mutex_);
  Slot& slot = slot_for(name);
  slot.waiting = {.text = std::move(text)};
  throw_once(slot.error);
}

void WriteBehind::append(std::string_view name, std::string_view lines) {
  const std::scoped_lock lock(mutex_);
  Slot& slot = slot_for(name);
  if (slot.waiting.lines.size() > kMostWaitingBytes) {
    throw Error(fmt::format("cannot add to {}: its earlier lines are still waiting", name));
  }
  slot.waiting.lines += lines;
  throw_once(slot.error);
}

void WriteBehind::hurry(std::string_view name) {
  for (auto& [file, slot] : slots_) {
    if (!is_within(file, name) || slot.waiting.empty()) continue;
    slot.is_hurried = true;
    changed_.notify_all();
  }
}

bool WriteBehind::is_settled(std::string_view name) const {
  return std::ranges::none_of(slots_, [&](const auto& entry) {
    return is_within(entry.first, name) && (entry.second.is_hurried || entry.second.is_writing);
  });
}

void WriteBehind::settle(std::string_view name) {
  std::unique_lock lock(mutex_);
  hurry(name);
  changed_.wait(lock, [&] { return is_settled(name); });
  if (const auto found = slots_.find(std::string(name)); found != slots_.end()) {
    throw_once(found->second.error);
  }
}

void WriteBehind::discard(std::string_view name) {
  std::unique_lock lock(mutex_);
  for (auto& [file, slot] : slots_) {
    if (!is_within(file, name)) continue;
    slot.waiting = {};
    slot.is_hurried = false;
    changed_.notify_all();
  }
  changed_.wait(lock, [&] { return is_settled(name); });
  std::erase_if(slots_, [&](const auto& entry) {
    return is_within(entry.first, name) && entry.second.waiting.empty();
  });
}

void WriteBehind::flush(Duration timeout) {
  std::unique_lock lock(mutex_);
  hurry("");
  wait_awake(timeout, [&](Duration left) {
    return changed_.wait_for(lock, left, [&] { return is_settled(""); });
  });
}

void WriteBehind::work() {
  const auto turn_of = [](const auto& entry) {
    const Slot& slot = entry.second;
    if (slot.waiting.empty()) return Instant::max();
    return slot.is_hurried ? Instant() : slot.due;
  };
  std::unique_lock lock(mutex_);
  while (!is_ending_) {
    const auto next = std::ranges::min_element(slots_, {}, turn_of);
    if (next == slots_.end() || next->second.waiting.empty()) {
      changed_.wait(lock);
      continue;
    }
    if (const Instant turn = turn_of(*next); turn > Instant::clock::now()) {
      changed_.wait_until(lock, turn);
      continue;
    }
    Slot& slot = next->second;
    const Change change = std::exchange(slot.waiting, {});
    slot.is_hurried = false;
    slot.is_writing = true;
    lock.unlock();
    std::exception_ptr error;
    try {
      apply_(next->first, change);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    lock.lock();
    slot.error = error;
    slot.is_writing = false;
    slot.due = Instant::clock::now() + spacing_;
    changed_.notify_all();
  }
}

}  // namespace holdfast
