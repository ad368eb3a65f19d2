#include "compute/cuda/transfers.h"

#include <algorithm>
#include <cstring>

#include "core/base/error.h"

namespace holdfast {

PinnedRing::PinnedRing(Accelerator& gpu, std::size_t chunk_bytes)
    : chunk_bytes_(chunk_bytes), memory_(gpu, GpuPlace::pinned, kChunks * chunk_bytes) {
  for (GpuEvent& event : events_) event = gpu.make_event();
}

void Uploader::send(std::span<const std::byte> from, void* to) {
  auto* next = static_cast<std::byte*>(to);
  while (!from.empty()) {
    if (used_ == ring_.chunk(chunk_).size()) {
      gpu_.record(ring_.event(chunk_), queue_);
      gpu_.wait(ring_.event(++chunk_));
      used_ = 0;
    }
    const std::span<std::byte> room = ring_.chunk(chunk_).subspan(used_);
    const std::size_t bytes = std::min(room.size(), from.size());
    std::memcpy(room.data(), from.data(), bytes);
    gpu_.copy(queue_, room.data(), next, bytes);
    from = from.subspan(bytes);
    next += bytes;
    used_ += bytes;
  }
}

std::uint64_t Downloader::order(const void* from, std::span<std::byte> to) {
  if (to.empty()) return ordered_;
  if (spare_events_.empty()) spare_events_.push_back(gpu_.make_event());
  orders_.push_back(
      {.from = static_cast<const std::byte*>(from), .to = to, .computed = spare_events_.back()});
  spare_events_.pop_back();
  gpu_.record(orders_.back().computed, source_);
  fill_free_chunks();
  return ordered_ += to.size();
}

void Downloader::fill_free_chunks() {
  while (!orders_.empty() && under_way_.size() < PinnedRing::kChunks) {
    Order& order = orders_.front();
    const std::uint64_t number = oldest_chunk_ + under_way_.size();
    const std::size_t bytes = std::min(order.to.size(), ring_.chunk(number).size());
    gpu_.make_queue_wait(queue_, order.computed);
    gpu_.copy(queue_, order.from, ring_.chunk(number).data(), bytes);
    gpu_.record(ring_.event(number), queue_);
    under_way_.push_back(order.to.first(bytes));
    order.from += bytes;
    order.to = order.to.subspan(bytes);
    if (!order.to.empty()) continue;
    spare_events_.push_back(order.computed);
    orders_.pop_front();
  }
}

void Downloader::wait_for(std::uint64_t bytes) {
  expect(bytes <= ordered_, "a download has been ordered before it is awaited");
  while (arrived_ < bytes) {
    const std::span<std::byte> to = under_way_.front();
    gpu_.wait(ring_.event(oldest_chunk_));
    std::memcpy(to.data(), ring_.chunk(oldest_chunk_++).data(), to.size());
    under_way_.pop_front();
    arrived_ += to.size();
    fill_free_chunks();
  }
}

}  // namespace holdfast
