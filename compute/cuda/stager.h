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

/// Device::stage and its kin. Vectors wait in the GPU's memory, and cross on the upload queue. The
/// accelerator must outlive it.
class Stager {
 public:
  explicit Stager(Accelerator& gpu) : gpu_(gpu) {}

  void stage(const std::vector<float>& values);
  void unstage(const std::vector<float>& values);
  /// Gives the compute queue the copy.
  bool take(const std::vector<float>& values, std::span<float> to);

 private:
  struct Slot {
    std::optional<GpuMemory> pinned;
    std::optional<GpuMemory> on_device;
    std::size_t capacity = 0;
    /// For the copy to the device, and for the last one from there.
    GpuEvent arrived{};
    GpuEvent taken{};
    /// While one thread fills it, without the lock.
    bool is_busy = false;
    /// Null unless something waits in it.
    const std::vector<float>* owner = nullptr;
    std::size_t count = 0;
    std::uint64_t turn = 0;
  };

  /// Marks it busy. Null if all are.
  Slot* claim(std::size_t count);
  void fill(Slot& slot, std::span<const float> values);

  Accelerator& gpu_;
  std::mutex mutex_;
  std::deque<Slot> slots_;
  std::uint64_t turns_ = 0;
};

}  // namespace holdfast
