#include "fault/quorum.h"

#include <algorithm>

#include "core/storage/lease.h"

namespace holdfast {

Quorum::Quorum(std::uint32_t expected, Duration lease_length, Instant now)
    : expected_(expected),
      found_by_(now + (6 * kHeartbeat) + (2 * lookup_interval(lease_length))),
      longest_wait_((20 * kHeartbeat) + (6 * lookup_interval(lease_length))),
      supervisors_(expected) {}

void Quorum::update(const Membership& membership, Instant now) {
  // One that has hung up has died, or has left for another master.
  std::uint32_t connected = 0;
  std::uint32_t heard = 0;
  for (const auto& [incarnation, supervisor] : membership.supervisors()) {
    if (supervisor.link == LinkId::none) continue;
    ++connected;
    if (now - supervisor.heard < 5 * kHeartbeat) ++heard;
  }
  has_been_found_ = now >= found_by_;
  supervisors_ = std::max({connected, expected_, 1U});
  if (2 * heard >= supervisors_) {
    lost_at_.reset();
  } else if (!lost_at_) {
    lost_at_ = now;
  }
  is_waiting_ = lost_at_ && now - *lost_at_ < longest_wait_;
  if (has_been_found_ && !is_waiting_) expected_ = 0;
}

}  // namespace holdfast
