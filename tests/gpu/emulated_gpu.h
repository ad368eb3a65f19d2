#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>

#include "compute/cuda/accelerator.h"

namespace holdfast {

/// The bytes of all copies so far from and to the host, counted when they are ordered.
struct GpuTraffic {
  std::atomic<std::uint64_t> up;
  std::atomic<std::uint64_t> down;
};

struct Emulation {
  /// These queues run their work as soon as they may. The others do only when something waits for
  /// it, so between the two a missing wait shows.
  std::set<GpuQueue> hasty;
  /// If not, cuDNN declines every convolution.
  bool has_cudnn = true;
  /// Matmuls come out twice as large.
  bool multiplies_wrongly = false;
  /// Is called before each wait, and may throw as a GPU that has failed.
  std::function<void()> check_health = [] {};
  std::function<void(const GpuKernel&)> on_launch = [](const GpuKernel& /*kernel*/) {};
  std::shared_ptr<GpuTraffic> traffic = std::make_shared<GpuTraffic>();
};

/// Runs the project's kernels on the host. Its "device" memory starts as NaNs, ends at a guard
/// page, and can be touched only while a queue runs, so the host crashes if it reads or writes any.
/// Once a queue is shared, the host may touch it, and stands in for work on that queue.
std::unique_ptr<Accelerator> make_emulated_gpu(Emulation emulation = {});

/// Copy at once, and without being counted, from and to the device memory of any emulated GPU that
/// this program or module has made. They wait for no queue. For any thread.
void read_emulated(const void* from, std::span<std::byte> to);
void write_emulated(std::span<const std::byte> from, void* to);

}  // namespace holdfast
