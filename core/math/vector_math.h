#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/base/buffer.h"
#include "core/math/square_sum.h"
#include "core/math/update.h"

namespace holdfast {

/// Marks the calls that a VectorMath had been given when the fence was made. `none` marks no calls.
enum class Fence : std::uint32_t { none = 0 };

/// One tensor's part in an optimizer's update.
struct TensorUpdate {
  UpdateRule rule;
  UpdateRuns runs;
};

/// Keeps flat vectors (weights, gradients and optimizer state) in the host's memory or a GPU's, and
/// does their arithmetic there. Both round alike. Spans lie in its buffers, unless a call says
/// otherwise.
///
/// A GPU's calls take effect in order, perhaps after they have returned, and any of them may throw
/// Error for an earlier one. They are for one thread at a time, but for `allocate`, `wait`,
/// `download` and `upload`. The host's are all for any thread.
class VectorMath {
 public:
  virtual ~VectorMath() = default;

  /// If false, the host cannot touch its buffers.
  virtual bool is_host() const = 0;
  /// The buffer holds zeros on return, and may outlive this object. Only the host heeds `memory`.
  /// Throws Error.
  virtual std::shared_ptr<Buffer> allocate(std::size_t count, Memory memory) = 0;

  virtual void copy(std::span<const float> from, std::span<float> to) = 0;
  /// `sum` may be `a` or `b`.
  virtual void add(std::span<const float> a, std::span<const float> b, std::span<float> sum) = 0;
  /// As the functions of core/math/bf16.h.
  virtual void add_bf16(std::span<const float> a, std::span<const float> b,
                        std::span<float> sum) = 0;
  virtual void pack_bf16(std::span<const float> values, std::span<float> packed) = 0;
  virtual void unpack_bf16(std::span<const float> packed, std::span<float> values) = 0;
  /// As the function of core/math/vector.h.
  virtual void scale_and_clamp(std::span<const float> values, float factor, float limit,
                               std::span<float> result) = 0;
  /// Adds to `total` what `sums_of_squares` gives for each of `runs`. It blocks.
  virtual void add_squares(std::span<const std::span<const float>> runs, std::size_t width,
                           SquareSum& total) = 0;
  /// As `update_weights`, for runs that follow each other without gaps in the same flat vectors.
  virtual void update(std::span<const TensorUpdate> tensors) = 0;

  /// A fence is valid for every VectorMath of the same GPU. An old one may come to cover later
  /// calls too.
  virtual Fence fence() = 0;
  /// Makes later calls take effect after those that `fence` marks. It does not block.
  virtual void follow(Fence fence) = 0;
  /// Blocks until the calls that `fence` marks have taken effect.
  virtual void wait(Fence fence) = 0;

  /// Copies to and from any memory of the host. Both block, and are not ordered with unfinished
  /// calls.
  virtual void download(std::span<const float> from, std::span<float> to) = 0;
  virtual void upload(std::span<const float> from, std::span<float> to) = 0;

  /// `values` as of `fence`, where the host can read them: themselves, or else a copy. It blocks,
  /// and is for any thread.
  Payload on_host(const Payload& values, Fence fence, Memory memory);
};

/// The host's VectorMath, which has no state.
std::shared_ptr<VectorMath> host_math();

}  // namespace holdfast
