#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "compute/cpu/dense_matmul.h"
#include "compute/cpu/kernel_timer.h"
#include "compute/cpu/sparse_matmul.h"
#include "compute/device.h"

namespace holdfast {

/// Device::matmul by the dense kernel or the sparse one, whichever has been the quicker on like
/// factors. Both give the same bytes, on any number of threads. One thread at a time may use it.
class Matmul {
 public:
  explicit Matmul(std::uint32_t threads);

  /// As Device::hold. A right factor in there that is used again and again is packed only once.
  void hold(std::span<const float> weights);

  void multiply(ConstMatrix left, ConstMatrix right, Transpose transpose, Matrix product,
                const Epilogue& epilogue = {});

 private:
  enum class Kernel : std::uint8_t { dense, sparse_left, sparse_right };

  /// A right factor among the held weights.
  struct HeldFactor {
    /// Since the last `hold`, and before it.
    std::size_t uses = 0;
    std::size_t earlier_uses = 0;
    Panels panels;
  };

  /// The transposition, the rough extents, and the factors' rough densities.
  using Kind = std::array<std::size_t, 6>;

  void multiply_timed(const DenseProduct& work, ConstMatrix left, ConstMatrix right,
                      Transpose transpose);
  /// False if it declines.
  bool multiply_sparse(const DenseProduct& work, Kernel kernel);
  void multiply_on_threads(const DenseProduct& work);
  Panels& panels_for(const Factor& right);

  std::size_t block_floats_;
  /// One for each thread.
  std::vector<Panels> passing_;
  std::span<const float> held_;
  /// By where they lie in the held weights, their extents, and whether they are turned.
  std::map<std::array<std::size_t, 4>, HeldFactor> held_factors_;
  std::size_t kept_floats_ = 0;
  SparseMatmul sparse_;
  std::map<Kind, KernelTimer> timers_;
};

}  // namespace holdfast
