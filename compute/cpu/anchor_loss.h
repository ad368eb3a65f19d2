#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compute/image_ops.h"

namespace holdfast {

/// ImageOps::score_anchors, with memory that it keeps between calls.
class AnchorLoss {
 public:
  void score(const AnchorLossOp& step, std::span<float> losses, std::span<float> gradient);

 private:
  /// The loss of one example. `gradient` holds zeros, or is empty.
  double score_example(const AnchorLossOp& step, std::span<float> gradient);

  /// For each anchor, the logarithm of the sum of its exponentiated logits.
  std::vector<float> log_sums_;
  /// Each background anchor's loss, negated so that the worst sort first, and its place.
  std::vector<std::pair<float, std::uint32_t>> negatives_;
};

}  // namespace holdfast
