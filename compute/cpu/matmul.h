#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "compute/cpu/sparse_matmul.h"
#include "compute/device.h"

namespace holdfast {

/// Device::matmul through oneDNN, or through SparseMatmul if a factor is sparse. One thread at a
/// time may use it.
class Matmul {
 public:
  explicit Matmul(std::uint32_t threads);
  Matmul(const Matmul&) = delete;
  Matmul& operator=(const Matmul&) = delete;
  Matmul(Matmul&&) = delete;
  Matmul& operator=(Matmul&&) = delete;
  ~Matmul();

  void multiply(ConstMatrix left, ConstMatrix right, Transpose transpose, Matrix product);

  /// The best instruction set that oneDNN uses for floats here: "avx2".
  static std::string instruction_set();

 private:
  /// An m×k matrix times a k×n one, after any transposition.
  struct Extents {
    std::int64_t m = 0;
    std::int64_t n = 0;
    std::int64_t k = 0;

    auto operator<=>(const Extents&) const = default;
  };
  class LeftTransposed;

  LeftTransposed& kernel_for(const Extents& extents);

  int threads_;
  SparseMatmul sparse_;
  std::map<Extents, std::unique_ptr<LeftTransposed>> kernels_;
};

}  // namespace holdfast
