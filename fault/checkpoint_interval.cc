#include "fault/checkpoint_interval.h"

#include <algorithm>
#include <utility>

namespace holdfast {
namespace {

/// A week of checkpoints at this rate is a terabyte.
constexpr double kCheckpointBytesPerMinute = 100e6;
constexpr int kIntervalInWrites = 10;

}  // namespace

void CheckpointInterval::on_saved(std::uint64_t bytes, Duration took, Instant now) {
  // One slow write may have met an outage, or a suspension of the job.
  const Duration usual = std::min(took, std::exchange(last_took_, took));
  const double seconds = std::max(60 * static_cast<double>(bytes) / kCheckpointBytesPerMinute,
                                  kIntervalInWrites * to_seconds(usual));
  target_ = from_seconds(std::clamp(seconds, to_seconds(kShortest), to_seconds(kLongest)));
  // A job that is killed sooner than the target, time after time, still keeps half of each run.
  next_ = std::clamp(now - began_, kShortest, target_);
}

void CheckpointInterval::on_setback(Instant now) {
  began_ = now;
  next_ = kShortest;
}

}  // namespace holdfast
