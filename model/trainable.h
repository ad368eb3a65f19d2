#pragma once

#include <cstddef>
#include <span>

#include "base/batch.h"
#include "base/random.h"

namespace holdfast {

struct SliceLoss {
  /// Summed over the examples, without the L2 penalty.
  double loss = 0;
  /// What sums are divided by to give means: the examples' total weight.
  double weight = 0;
};

/// All that a worker knows of a model. Its arguments are in the host's memory, wherever it
/// computes. One thread at a time may use it.
class Trainable {
 public:
  virtual ~Trainable() = default;

  /// Promises that `weights` keep their values until the next call of this, so that a GPU need
  /// fetch them only once for several slices.
  virtual void hold_weights(std::span<const float> /*weights*/) {}

  /// Overwrites all of `gradient` with the sum, not the mean, of the examples' gradients, clipped
  /// as the job says. `batch` is not empty, and `noise` keys dropout. The bytes depend on the
  /// arguments' values alone, not on their addresses or on earlier calls. Garbage in `weights`
  /// gives garbage, never a crash.
  ///
  /// `lookups` has one for each table of the layout, from IdFinder and with its rows filled in. The
  /// values of their gradients are sized and overwritten likewise.
  virtual SliceLoss compute(const Batch& batch, RandomKey noise, std::span<const float> weights,
                            std::span<Lookup> lookups, std::span<float> gradient) = 0;

  /// The same with pauses, so that the end of the gradient can travel while the rest is computed.
  /// The arguments must last until `go_on` has returned 0, and the bytes are those of `compute`.
  virtual SliceLoss start(const Batch& batch, RandomKey noise, std::span<const float> weights,
                          std::span<Lookup> lookups, std::span<float> gradient) {
    return compute(batch, noise, weights, lookups, gradient);
  }
  /// Works until the gradient is final from `offset` on, or from further back, and returns from
  /// where. The lookups' gradients are final when that is 0.
  virtual std::size_t go_on(std::size_t /*offset*/) { return 0; }
};

}  // namespace holdfast
