#pragma once

#include <cstddef>
#include <span>

#include "core/base/random.h"
#include "data/batch.h"

namespace holdfast {

struct SliceLoss {
  /// Summed over the examples, without the L2 penalty.
  double loss = 0;
  /// What sums are divided by to give means: as a rule, the number of examples.
  double weight = 0;
};

/// All that a worker knows of a model. One thread at a time may use it, but for `stage` and
/// `unstage`.
///
/// Its arguments are in the host's memory, wherever it computes, unless it is on a GPU that
/// `holds_weights`. Then `weights` and `gradient` are in that GPU's memory, and are read and
/// written in the order of its compute queue: "final" below means that the queue has been given the
/// work.
class Trainable {
 public:
  virtual ~Trainable() = default;

  /// Promises that `weights` keep their values until the next call of `hold_weights`, so that a GPU
  /// need fetch or convert them only once for several slices.
  virtual void hold_weights(std::span<const float> /*weights*/) {}

  /// Sends a batch ahead to a GPU, which spares `start` or `compute` the copy and changes no
  /// result. Any thread may call it during any other call, though not for a batch that is being
  /// computed. It blocks while it copies, and throws as they do.
  ///
  /// A staging serves one computation, in any order, and only the last few are kept. A batch is
  /// known by the memory of its columns, so it may be moved or swapped. One that is changed
  /// between its staging and its computation must be staged again or unstaged, and one that is
  /// destroyed instead must be unstaged first.
  virtual void stage(const Batch& /*batch*/) {}
  /// Any thread may call it, for any batch. It does not wait for the GPU.
  virtual void unstage(const Batch& /*batch*/) {}

  /// Overwrites all of `gradient` with the sum, not the mean, of the examples' gradients. `batch`
  /// is not empty, and `noise` keys dropout. The bytes depend on the arguments' values alone, not
  /// on their addresses or on earlier calls. Garbage in `weights` gives garbage, never a crash.
  ///
  /// `lookups` has one for each table of the layout, from IdFinder and with its rows filled in. The
  /// values of their gradients are sized and overwritten likewise.
  virtual SliceLoss compute(const Batch& batch, RandomKey noise, std::span<const float> weights,
                            std::span<Lookup> lookups, std::span<float> gradient) {
    start(batch, noise, weights, lookups, gradient);
    backward_to(0);
    return finish();
  }

  /// `compute` in stages, so that the end of the gradient can be sent while the rest is computed.
  /// This is the forward pass. The arguments must last until `backward_to` has returned 0, and the
  /// bytes are those of `compute`.
  virtual void start(const Batch& batch, RandomKey noise, std::span<const float> weights,
                     std::span<Lookup> lookups, std::span<float> gradient) = 0;
  /// Runs the backward pass until the gradient is final from `offset` on, or from an earlier
  /// offset, and returns that offset. When it is 0, the lookups' gradients are final too, and in
  /// the host's memory.
  virtual std::size_t backward_to(std::size_t offset) = 0;
  /// Call it after `backward_to` has returned 0, and before the next `start`. It waits only for the
  /// forward pass.
  virtual SliceLoss finish() = 0;
};

}  // namespace holdfast
