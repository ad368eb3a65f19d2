#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compute/device.h"

namespace holdfast {

/// Matrix products that leave out the zeros of one factor. ReLU and dropout make half or more of a
/// layer's outputs and gradients zero, and so are most one-hot features and many pixels.
///
/// Whether a product is taken depends on its factors' values alone, so its rounding does too. For
/// one thread at a time.
class SparseProducts {
 public:
  /// As Device::multiply. False, with `product` in any state, where a dense product would be
  /// quicker, or a zero might hide an infinity or a NaN of the other factor.
  [[nodiscard]] bool multiply(ConstMatrix left, ConstMatrix right, Transpose transpose,
                              Matrix product);

  /// Kept between products for its memory.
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
