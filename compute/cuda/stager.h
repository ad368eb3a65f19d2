#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "compute/cuda/gpu_memory.h"

namespace holdfast {

/// Implements Device::stage, `unstage` and `take_staged`. Staged vectors are copied on the upload
/// queue, and wait in the GPU's memory. The accelerator must outlive it.
class Stager {
 public:
  explicit Stager(Accelerator& gpu) : gpu_(gpu) {}

  void stage(const std::vector<float>& values);
  void unstage(const std::vector<float>& values);
  /// Queues a copy of the staged `values` into `to` on the compute queue. False if they are not
  /// staged.
  bool take(const std::vector<float>& values, std::span<float> to);

 private:
  struct Slot {
    std::optional<GpuMemory> pinned;
    std::optional<GpuMemory> on_device;
    std::size_t capacity = 0;
    /// Mark the copy to the device, and the last copy out of the slot.
    GpuEvent arrived{};
    GpuEvent taken{};
    /// True while one thread fills the slot, without the lock.
    bool is_busy = false;
    /// The vector that is staged here, or null.
    const std::vector<float>* owner = nullptr;
    std::size_t count = 0;
    std::uint64_t turn = 0;
  };

  /// Finds a slot and marks it busy. Null if all are busy.
  Slot* claim(std::size_t count);
  void fill(Slot& slot, std::span<const float> values);

  Accelerator& gpu_;
  std::mutex mutex_;
  std::deque<Slot> slots_;
  std::uint64_t turns_ = 0;
};

}  // namespace holdfast
