#include "core/net/receive_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace holdfast {
namespace {

/// Whole pages, and up to an eighth more, so that sizes which wander a little share buffers.
std::size_t capacity_for(std::size_t count) {
  const std::size_t unit = std::max<std::size_t>(1024, std::bit_floor(count) / 8);
  return (count + unit - 1) / unit * unit;
}

}  // namespace

std::shared_ptr<Buffer> ReceivePool::take(std::size_t count) {
  const std::size_t capacity = capacity_for(count);
  for (Entry& entry : entries_) {
    const std::size_t size = entry.buffer->values().size();
    if (entry.buffer.use_count() == 1 && size >= count && size <= 2 * capacity) {
      entry.was_taken = true;
      return entry.buffer;
    }
  }
  entries_.push_back({.buffer = std::make_shared<Buffer>(capacity, Memory::shared)});
  return entries_.back().buffer;
}

void ReceivePool::trim(Instant now) {
  for (Entry& entry : entries_) {
    if (std::exchange(entry.was_taken, false) || entry.buffer.use_count() > 1) {
      entry.last_used = now;
    }
  }
  std::erase_if(entries_,
                [now](const Entry& entry) { return now - entry.last_used > kKeepUnused; });
}

}  // namespace holdfast
