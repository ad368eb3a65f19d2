#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "compute/cpu/bf16_factors.h"
#include "compute/device.h"

namespace holdfast {

/// Like Matmul, with the factors rounded to bf16. It needs some Bf16Support.
class Bf16Matmul {
 public:
  explicit Bf16Matmul(std::uint32_t threads);
  Bf16Matmul(const Bf16Matmul&) = delete;
  Bf16Matmul& operator=(const Bf16Matmul&) = delete;
  ~Bf16Matmul();

  void multiply(ConstMatrix left, ConstMatrix right, Transpose transpose, Matrix product);

 private:
  /// An m×k matrix times a k×n one, after the transposition.
  struct Problem {
    Transpose transpose = Transpose::neither;
    std::size_t m = 0;
    std::size_t n = 0;
    std::size_t k = 0;

    auto operator<=>(const Problem&) const = default;
  };
  class Routine;

  Routine& routine_for(const Problem& problem);

  int threads_;
  Bf16Factor left_;
  Bf16Factor right_;
  std::vector<float> padded_product_;
  std::map<Problem, std::unique_ptr<Routine>> routines_;
};

}  // namespace holdfast
