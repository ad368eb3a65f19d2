#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "compute/cuda/accelerator.h"
#include "compute/cuda/kernels/common.h"
#include "core/base/error.h"

namespace holdfast {

/// `count` as a kernel's index. Throws Error if it is too large.
GpuIndex gpu_index(std::size_t count);

/// Whether memory is aligned as cuDNN needs. cuBLAS chooses its order of summation by the alignment
/// too.
inline bool is_aligned(const void* memory) {
  return reinterpret_cast<std::uintptr_t>(memory) % DnnTensors::kAlignment == 0;
}

/// The address of `values` for a kernel; null if they are empty. It aborts unless they are on the
/// device, because a GPU reports a stray pointer later, and without saying whose it was.
template <class Value>
Value* address_on(const Accelerator& gpu, std::span<Value> values) {
  if (values.empty()) return nullptr;
  expect(gpu.holds(values.data(), values.size_bytes()), "a GPU computes in its own memory");
  return values.data();
}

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
