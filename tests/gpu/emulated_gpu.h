#pragma once

#include <functional>
#include <memory>
#include <set>

#include "compute/cuda/accelerator.h"

namespace holdfast {

struct Emulation {
  /// These queues run their work as soon as they may. The others do only when something waits for
  /// it, so between the two a missing wait shows.
  std::set<GpuQueue> hasty;
  /// If not, cuDNN declines every convolution.
  bool has_cudnn = true;
  /// Is called before each wait, and may throw as a GPU that has failed.
  std::function<void()> check_health = [] {};
};

/// Runs the project's kernels on the host. Its "device" memory starts as NaNs, ends at a guard
/// page, and can be touched only while a queue runs, so the host crashes if it reads or writes any.
std::unique_ptr<Accelerator> make_emulated_gpu(Emulation emulation = {});

}  // namespace holdfast
