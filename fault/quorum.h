#pragma once

#include <cstdint>
#include <optional>

#include "fault/membership.h"

namespace holdfast {

/// Notices that the master hears fewer than half of the job's supervisors. The others may have all
/// the state, and be better off with a master of their own, so for a while it gives nobody up and
/// its lease is on offer. If nobody takes it they are dead, and the job goes on without them.
class Quorum {
 public:
  /// `expected` is how many supervisors the lease says that the job has.
  Quorum(std::uint32_t expected, Duration lease_length, Instant now);

  /// Call it at each tick.
  void update(const Membership& membership, Instant now);

  /// Those who were looking for a master have had the time to find this one.
  bool has_been_found() const { return has_been_found_; }
  bool is_waiting() const { return is_waiting_; }
  bool offers_lease() const { return is_waiting_ && has_been_found_; }
  std::uint32_t supervisors() const { return supervisors_; }

 private:
  std::uint32_t expected_;
  Instant found_by_;
  /// Long enough for an offer to be written, read and taken.
  Duration longest_wait_;
  bool has_been_found_ = false;
  bool is_waiting_ = false;
  std::uint32_t supervisors_;
  std::optional<Instant> lost_at_;
};

}  // namespace holdfast
