#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "fault/membership.h"

namespace holdfast {

/// A worker that holds lanes.
struct LaneHolder {
  Replica* worker = nullptr;
  std::size_t lanes = 0;
};

struct Straggler {
  Replica* worker = nullptr;
  /// Completes "worker 1 on node3 ...".
  std::string cause;
  /// How long training has stood still for the worker.
  Duration held_up{};
};

/// Finds workers that the job would be faster without. A mistake costs time and never the result,
/// since the first copy of a slice counts whoever sends it.
class Stragglers {
 public:
  /// A holder that cannot reach a server, or has missed many heartbeats. `step_time` is how long a
  /// lane usually takes, with its pull and its push; zero if that is not known yet.
  static std::optional<Straggler> find_absent(std::span<const LaneHolder> holders,
                                              Duration step_time, Instant now);

  /// Returns `late` if keeping a step waiting for `late_for` is far longer than it should take.
  /// Nobody is late for a first step, since nothing says how long that should take.
  static std::optional<Straggler> check_late(const LaneHolder& late, Duration late_for,
                                             Duration step_time,
                                             std::span<const LaneHolder> holders);

  /// A worker that has for some seconds been so much slower than the rest that they would finish a
  /// step sooner with its lanes added to theirs. `able` counts the spares too.
  std::optional<Straggler> find_slow(std::span<const LaneHolder> holders, std::size_t able,
                                     Instant now);

 private:
  struct Pace {
    std::uint64_t slices = 0;
    Duration computed_for{};
    /// The mean over the last interval; zero if the worker finished no slice in it.
    Duration slice_time{};
    std::uint32_t slow_intervals = 0;
  };

  Instant interval_began_;
  std::map<Incarnation, Pace> paces_;
};

/// Whether a worker or server has served its quarantine, which doubles each time.
bool may_leave_quarantine(const Replica& replica, Instant now);

}  // namespace holdfast
