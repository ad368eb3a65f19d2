#pragma once

#include <cstddef>

#include "compute/cuda/accelerator.h"

namespace holdfast {

/// Owns memory from an accelerator, which must outlive it.
class GpuMemory {
 public:
  GpuMemory(Accelerator& gpu, GpuPlace place, std::size_t bytes)
      : gpu_(gpu), place_(place), data_(static_cast<std::byte*>(gpu.allocate(place, bytes))) {}
  GpuMemory(const GpuMemory&) = delete;
  GpuMemory& operator=(const GpuMemory&) = delete;
  ~GpuMemory() { gpu_.release(place_, data_); }

  std::byte* data() const { return data_; }

 private:
  Accelerator& gpu_;
  GpuPlace place_;
  std::byte* data_;
};

}  // namespace holdfast
