#include "ps/publisher.h"

namespace holdfast {

void Publisher::adopt(const ShardPlacement& place) {
  if (!place.follower) {
    replicator_.reset();
  } else if (!replicator_ || replicator_->pairing() != place.pairing) {
    replicator_.emplace(context_, place.pairing, state_);
  }
}

bool Publisher::publish() {
  const Step safe = follower_version().value_or(state_.step());
  if (safe <= published_) return false;
  published_ = safe;
  return true;
}

Pairing Publisher::backed_by() const {
  const std::optional<Step> version = follower_version();
  return version && *version >= published_ ? replicator_->pairing() : Pairing::none;
}

std::optional<Step> Publisher::follower_version() const {
  return replicator_ ? replicator_->follower_version() : std::nullopt;
}

}  // namespace holdfast
