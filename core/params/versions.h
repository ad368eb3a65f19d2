#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/base/buffer.h"
#include "core/base/thread_pool.h"
#include "core/params/blocks.h"
#include "core/params/optimizer.h"
#include "core/params/progress.h"
#include "core/params/provided_update.h"
#include "core/params/state_pieces.h"

namespace holdfast {

/// One version of a shard, as a worker reads it.
struct Version {
  Progress progress;
  Payload weights;
};

/// A shard's newest version, the one before it, and its optimizer state. For one thread at a time.
///
/// A buffer is never written while a Payload of it is held in this process. So a snapshot is two
/// pointers and no copy: while it is held, the next update goes to spare buffers, made beforehand.
///
/// Its buffers and gradients are in the memory of its VectorMath. If that is a GPU's, their values
/// are as of `fence`, and any call may throw Error.
class Versions {
 public:
  /// Which versions can be read. If only the newest can, it is updated in place unless it is held,
  /// which leaves a third less memory to pass through the caches.
  enum class Kept : std::uint8_t { last_two, newest };
  /// Writes a version's weights, and its slots end to end, in the host's memory.
  using Fill = std::function<void(std::span<float> weights, std::span<float> slots)>;

  /// Allocates and touches every buffer, which is slow for a large shard. Throws Error.
  Versions(Optimizer optimizer, FloatRange range, Memory memory,
           std::size_t block_floats = kBlockFloats, std::shared_ptr<VectorMath> math = host_math(),
           Kept kept = Kept::last_two);

  /// Discards both versions, and has `fill` write the new one.
  void reset(const Progress& progress, const Fill& fill);
  /// As `reset`, but the values are garbage until `write_state` has covered them. There is a
  /// previous version if its progress is given.
  void reset_unwritten(const Progress& progress, const Progress* previous);
  /// Starts from version 0.
  void initialize(const ParameterLayout& layout, const Job& job);
  /// Copies the version before the newest from elsewhere.
  void set_previous(const Version& previous);

  /// The runs of the state that lie in `part`, which is counted from the shard's start: the newest
  /// weights, each slot or the provided state, and the previous weights if there are any.
  std::vector<std::span<const float>> state_in(const StatePiece& part) const;
  /// Overwrites the runs of `state_in(part)` with another copy's. No snapshot of them may be held.
  void write_state(const StatePiece& part, std::span<const std::span<const float>> runs);

  /// The progress after an update of `slices`, for the caller to complete and give to `update`. Its
  /// time does not grow with the lanes that they lack, which in async mode are all but one.
  Progress& next_progress(std::span<const SliceReport> slices, const TrainSpec& train,
                          const ParameterLayout& layout);

  /// Makes the next version. `gradient(offset, count)` gives a run of the summed gradient, counted
  /// from the shard's start. An update of no weight changes nothing but the progress. With a
  /// provided optimizer, any other is left `unfinished`.
  template <class Gradient>
  void update(const Progress& next, double weight, const Gradient& gradient) {
    update(next, weight, ThreadPool(), [&](FloatRange block, std::size_t /*thread*/) {
      return gradient(block.offset, block.count);
    });
  }

  /// Makes the next version on several threads, with the same bytes as on one. Each thread calls
  /// `gradient(block, thread)`.
  template <class Gradient>
  void update(const Progress& next, double weight, const ThreadPool& threads,
              const Gradient& gradient) {
    const Target target = begin_update(weight);
    optimizer_.prepare(newest_.progress, next, weight);
    for_each_block(threads, [&](FloatRange block, std::size_t thread) {
      update_block(target, block, weight > 0 ? gradient(block, thread) : std::span<const float>());
    });
    mean_gradient_&& weight > 0 ? hand_over(target, next) : finish_update(target, next);
  }

  /// What a provided optimizer has yet to do, as of `fence`, or null. Meanwhile the newest version
  /// is still the old one, and its values must not be read.
  const ProvidedUpdate* unfinished() const { return unfinished_ ? &unfinished_->update : nullptr; }
  /// Makes the version, once that optimizer's work has been done or `done` marks it.
  void finish_provided(Fence done);

  /// Calls `visit(block, thread)` for each block, counted from the shard's start.
  template <class Visit>
  void for_each_block(const ThreadPool& threads, const Visit& visit) const {
    const auto visit_run = [&](std::size_t first, std::size_t end, std::size_t thread) {
      for (std::size_t offset = first; offset < end; offset += block_floats_) {
        visit(FloatRange{.offset = offset, .count = std::min(block_floats_, end - offset)}, thread);
      }
    };
    if (!math_->is_host()) return visit_run(0, range_.count, 0);  // A GPU is for one thread.
    threads.share(range_.count, kBlocksPerRun * block_floats_, visit_run);
  }

  FloatRange range() const { return range_; }
  const Version& newest() const { return newest_; }
  /// Null until there has been an update, and always with `Kept::newest`.
  const Version* previous() const { return previous_.weights.buffer ? &previous_ : nullptr; }
  /// The optimizer state of the newest version.
  Payload slots() const { return Payload::whole(slots_); }
  bool has_provided_optimizer() const { return mean_gradient_ != nullptr; }

  const std::shared_ptr<VectorMath>& math() const { return math_; }
  Fence fence() const { return fence_; }

 private:
  static constexpr std::size_t kBlocksPerRun = 8;

  struct Target {
    std::shared_ptr<Buffer> weights;
    std::shared_ptr<Buffer> slots;
    /// Makes the mean of the summed gradient.
    float gradient_scale = 0;
  };
  struct Unfinished {
    Target target;
    Progress next;
    ProvidedUpdate update;
  };

  Target begin_update(double weight);
  void hand_over(const Target& target, const Progress& next);
  void update_block(const Target& target, FloatRange block, std::span<const float> gradient) const;
  void finish_update(const Target& target, const Progress& next);

  std::shared_ptr<VectorMath> math_;
  Fence fence_ = Fence::none;
  Kept kept_;
  Optimizer optimizer_;
  FloatRange range_;
  std::size_t block_floats_;
  BufferPool weight_pool_;
  BufferPool slot_pool_;
  Version newest_;
  Version previous_;
  std::shared_ptr<Buffer> slots_;
  /// It takes turns with the two versions' progress, so it is two updates behind the newest.
  Progress next_;
  /// The lanes of the updates that made the previous, the newest and the next version; nothing
  /// unless that was one lane.
  std::array<std::optional<LaneId>, 3> moved_;

  // For a provided optimizer, whose state is in `slots_`.
  std::shared_ptr<Buffer> mean_gradient_;
  std::optional<Unfinished> unfinished_;
  /// How many of the tensors are no longer garbage.
  std::size_t written_tensors_ = 0;
  bool has_own_state_ = false;
};

}  // namespace holdfast
