#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "compute/cpu/sparse_products.h"
#include "compute/device.h"

namespace holdfast {

/// Matrix products as Device::multiply describes them: through oneDNN, unless a factor is sparse.
class Products {
 public:
  explicit Products(std::uint32_t threads);
  Products(const Products&) = delete;
  Products& operator=(const Products&) = delete;
  Products(Products&&) = delete;
  Products& operator=(Products&&) = delete;
  ~Products();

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
  SparseProducts sparse_;
  std::map<Extents, std::unique_ptr<LeftTransposed>> kernels_;
};

}  // namespace holdfast
