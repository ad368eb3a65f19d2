#pragma once

#include <chrono>
#include <cstdint>

#include "core/base/clock.h"

namespace holdfast {

/// The time between checkpoints of a job that sets none. It grows with their size, since a bucket
/// may bill a deleted object for a week, and with the time that they take to write.
class CheckpointInterval {
 public:
  static constexpr Duration kShortest = std::chrono::minutes(1);
  static constexpr Duration kLongest = std::chrono::minutes(30);

  explicit CheckpointInterval(Instant now) : began_(now) {}

  /// From the end of one checkpoint to the start of the next.
  Duration next() const { return next_; }
  /// What `next` comes to if nothing fails, and checkpoints cost what the last one did.
  Duration target() const { return target_; }

  void on_saved(std::uint64_t bytes, Duration took, Instant now);
  /// A checkpoint has failed, or the job has gone back to one.
  void on_setback(Instant now);

 private:
  Instant began_;
  Duration last_took_{};
  Duration target_ = kShortest;
  Duration next_ = kShortest;
};

}  // namespace holdfast
