#include "core/protocol/peer.h"

#include <algorithm>
#include <utility>

namespace holdfast {
namespace {

constexpr Duration kLongestBackoff = std::chrono::milliseconds(500);

}  // namespace

bool Peer::redial() {
  if (link_ != LinkId::none || runtime_.now() < next_dial_) return false;
  link_ = runtime_.dial(address_);
  return true;
}

void Peer::heard() {
  backoff_ = {};
  first_failed_.reset();
}

void Peer::lost(std::string_view why) {
  hang_up();
  last_failure_ = why;
  last_failed_ = runtime_.now();
  if (!first_failed_) first_failed_ = last_failed_;
  next_dial_ = last_failed_ + backoff_;
  backoff_ = std::clamp(2 * backoff_, kTick / 2, kLongestBackoff);
}

Duration Peer::failing_for() const {
  return first_failed_ ? last_failed_ - *first_failed_ : Duration{};
}

void Peer::hang_up() {
  if (link_ != LinkId::none) runtime_.close(std::exchange(link_, LinkId::none));
}

}  // namespace holdfast
