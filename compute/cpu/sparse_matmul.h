#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compute/cpu/factor.h"

namespace holdfast {

/// Matmuls that skip the zeros of one factor. ReLU and dropout make half or more of a layer's
/// outputs and gradients zero, and so are most one-hot features and many pixels. It gives the bytes
/// of `multiply_dense`. One thread at a time may use it.
class SparseMatmul {
 public:
  SparseMatmul();

  /// The share of a matrix that is not zero, judged by some of its rows. It is 1 on a processor for
  /// which there is no sparse matmul.
  static double density_of(ConstMatrix matrix);

  /// Sets `product` to sparse·dense. Returns false, with `product` in any state, if a zero might
  /// hide an infinity or a NaN of `dense`.
  [[nodiscard]] bool multiply(const Factor& sparse, const Factor& dense,
                              const Oriented<float>& product);

  /// Memory that is reused between calls.
  struct Scratch {
    /// How much of the dense factor fits in the first-level cache.
    std::size_t panel_floats = 0;
    /// The terms that count, and for each where its row of the other factor starts in a panel.
    std::vector<float> values;
    std::vector<std::int32_t> places;
    /// Where the terms of each row end, panel by panel.
    std::vector<std::uint32_t> ends;
    std::vector<float> sums;
  };

 private:
  Scratch scratch_;
};

}  // namespace holdfast
