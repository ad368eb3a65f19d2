#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compute/device.h"

namespace holdfast {

/// Matmuls that skip the zeros of one factor. ReLU and dropout make half or more of a layer's
/// outputs and gradients zero, and so are most one-hot features and many pixels. Whether a matmul
/// is accepted depends on its factors' values alone, so its rounding does too. One thread at a time
/// may use it.
class SparseMatmul {
 public:
  /// Like Device::matmul. Returns false, with `product` in any state, if a dense matmul would be
  /// quicker, or a zero might hide an infinity or a NaN of the other factor.
  [[nodiscard]] bool multiply(ConstMatrix left, ConstMatrix right, Transpose transpose,
                              Matrix product);

  /// Memory that is reused between calls.
  struct Scratch {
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
