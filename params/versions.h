#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include "base/buffer.h"
#include "params/blocks.h"
#include "params/crew.h"
#include "params/device_optimizer.h"
#include "params/optimizer.h"
#include "params/progress.h"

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
class Versions {
 public:
  /// Allocates and touches every buffer, which is slow for a large shard. Throws Error.
  Versions(Optimizer optimizer, FloatRange range, Memory memory,
           std::size_t block_floats = kBlockFloats);

  /// Discards both versions. `fill(weights, slots)` writes the new one; the slots lie end to end.
  template <class Fill>
  void reset(const Progress& progress, const Fill& fill) {
    previous_.weights = newest_.weights = {};
    slots_.reset();
    const std::shared_ptr<Buffer> weights = weight_pool_.take();
    slots_ = slot_pool_.take();
    fill(weights->values(), slots_->values());
    newest_ = {.progress = progress, .weights = Payload::whole(weights)};
    load_device();
  }

  /// From now on it updates on `device`, and keeps the optimizer state there until `slots` is
  /// called. Any call may then throw Error.
  void offload(std::unique_ptr<Device> device);

  /// Starts from version 0.
  void initialize(const ParameterLayout& layout, const Job& job);
  /// Copies the version before the newest from elsewhere.
  void set_previous(const Version& previous);

  /// Makes the next version. `gradient(offset, count)` gives a run of the summed gradient, counted
  /// from the shard's start. An update of no weight changes nothing but the progress.
  template <class Gradient>
  void update(const Progress& next, double weight, const Gradient& gradient) {
    update(next, weight, Crew(), [&](FloatRange block, std::size_t /*hand*/) {
      return gradient(block.offset, block.count);
    });
  }

  /// The same bytes, from several threads: each of the crew's hands calls `gradient(block, hand)`.
  template <class Gradient>
  void update(const Progress& next, double weight, const Crew& crew, const Gradient& gradient) {
    const Target target = begin_update();
    optimizer_.prepare(newest_.progress.step, weight);
    for_each_block(crew, [&](FloatRange block, std::size_t hand) {
      update_block(target, block, weight > 0 ? gradient(block, hand) : std::span<const float>());
    });
    if (device_ && weight > 0) device_->apply(optimizer_);
    finish_update(target, next);
  }

  /// Calls `visit(block, hand)` for each block, counted from the shard's start.
  template <class Visit>
  void for_each_block(const Crew& crew, const Visit& visit) const {
    const auto visit_run = [&](std::size_t first, std::size_t end, std::size_t hand) {
      for (std::size_t offset = first; offset < end; offset += block_floats_) {
        visit(FloatRange{.offset = offset, .count = std::min(block_floats_, end - offset)}, hand);
      }
    };
    if (device_) return visit_run(0, range_.count, 0);  // A device is for one thread.
    crew.share(range_.count, kBlocksPerRun * block_floats_, visit_run);
  }

  FloatRange range() const { return range_; }
  const Version& newest() const { return newest_; }
  /// Null until there has been an update.
  const Version* previous() const { return previous_.weights.buffer ? &previous_ : nullptr; }
  /// The optimizer state of the newest version.
  Payload slots() const;

 private:
  static constexpr std::size_t kBlocksPerRun = 8;

  struct Target {
    std::shared_ptr<Buffer> weights;
    std::shared_ptr<Buffer> slots;
  };

  void load_device();
  Target begin_update();
  void update_block(const Target& target, FloatRange block, std::span<const float> gradient) const;
  void finish_update(const Target& target, const Progress& next);

  Optimizer optimizer_;
  FloatRange range_;
  std::size_t block_floats_;
  BufferPool weight_pool_;
  BufferPool slot_pool_;
  Version newest_;
  Version previous_;
  std::shared_ptr<Buffer> slots_;
  std::unique_ptr<DeviceOptimizer> device_;
  /// Then no Payload of `slots_` has been handed out since the last update.
  mutable bool has_slots_on_device_ = false;
};

}  // namespace holdfast
