#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace holdfast {

/// Learns which of a few kernels does one kind of work soonest on this machine. They must all give
/// the same bytes.
class KernelTimer {
 public:
  static constexpr std::size_t kMostKernels = 3;

  /// The kernel to run now, below `kernels`: each a few times at first, and then the quickest. Now
  /// and then it is another, since a time may have been spoilt.
  std::size_t choose(std::size_t kernels);
  /// `cost` is what `kernel` has just taken, in any one unit.
  void record(std::size_t kernel, double cost);

 private:
  std::uint64_t calls_ = 0;
  /// 0 until a kernel has run.
  std::array<double, kMostKernels> costs_{};
};

}  // namespace holdfast
