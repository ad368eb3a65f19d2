#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "compute/cuda/gpu_memory.h"

// Copies go through a few chunks of pinned memory in turn, so that the host fills or empties one
// while the GPU moves another. Pinning the host's own memory would not do: the weights are a
// read-only mapping that changes with every step.

namespace holdfast {

/// Large enough that starting a copy takes a few percent of its time, and small enough for a cache.
inline constexpr std::size_t kPinnedChunkBytes = std::size_t{2} << 20U;

/// The chunks of one direction.
class PinnedRing {
 public:
  static constexpr std::size_t kChunks = 4;

  PinnedRing(Accelerator& gpu, std::size_t chunk_bytes);

  /// Chunk numbers keep rising, and wrap around the ring.
  std::span<std::byte> chunk(std::uint64_t number) const {
    return {memory_.data() + (number % kChunks * chunk_bytes_), chunk_bytes_};
  }
  /// Marks the last copy that uses the chunk.
  GpuEvent event(std::uint64_t number) const { return events_[number % kChunks]; }

 private:
  std::size_t chunk_bytes_;
  GpuMemory memory_;
  std::array<GpuEvent, kChunks> events_{};
};

class Uploader {
 public:
  Uploader(Accelerator& gpu, GpuQueue queue, std::size_t chunk_bytes)
      : gpu_(gpu), queue_(queue), ring_(gpu, chunk_bytes) {}

  /// Queues the copy. `from` is free again on return.
  void send(std::span<const std::byte> from, void* to);

 private:
  Accelerator& gpu_;
  GpuQueue queue_;
  PinnedRing ring_;
  std::uint64_t chunk_ = 0;
  /// Small copies share a chunk.
  std::size_t used_ = 0;
};

class Downloader {
 public:
  /// It copies on `queue` what `source` computes.
  Downloader(Accelerator& gpu, GpuQueue source, GpuQueue queue, std::size_t chunk_bytes)
      : gpu_(gpu), source_(source), queue_(queue), ring_(gpu, chunk_bytes) {}

  /// Orders a copy of what the source's work so far leaves in `from`, without waiting.
  /// Returns how many bytes have been ordered in all.
  std::uint64_t order(const void* from, std::span<std::byte> to);
  /// Blocks until `bytes`, a result of `order`, have arrived.
  void wait_for(std::uint64_t bytes);

 private:
  struct Order {
    const std::byte* from = nullptr;
    /// What has not been given to the queue yet.
    std::span<std::byte> to;
    GpuEvent computed{};
  };

  void fill_free_chunks();

  Accelerator& gpu_;
  GpuQueue source_;
  GpuQueue queue_;
  PinnedRing ring_;
  std::deque<Order> orders_;
  std::vector<GpuEvent> spare_events_;
  /// Where the chunks from `oldest_chunk_` on are bound for.
  std::deque<std::span<std::byte>> under_way_;
  std::uint64_t oldest_chunk_ = 0;
  std::uint64_t ordered_ = 0;
  std::uint64_t arrived_ = 0;
};

}  // namespace holdfast
