#include "core/storage/held_lease.h"

#include <utility>

#include "core/base/error.h"
#include "core/base/thread.h"

namespace holdfast {

HeldLease::~HeldLease() {
  stop_renewing();
  if (!lease_) return;
  if (lease_->state == Lease::State::held) lease_->state = Lease::State::released;
  try_to_renew();
}

void HeldLease::keep_renewing() {
  renewer_ = start_thread("lease", [this, stop = stop_.get_future().share()] {
    while (stop.wait_for(renewal_interval(lease_->length)) == std::future_status::timeout) {
      try_to_renew();
    }
  });
}

Lease HeldLease::hand_over() {
  stop_renewing();
  return std::exchange(lease_, std::nullopt).value();
}

void HeldLease::stop_renewing() {
  if (!renewer_.joinable()) return;
  stop_.set_value();
  renewer_.join();
}

void HeldLease::try_to_renew() {
  ++lease_->renewals;
  try {
    renew_lease(store_, *lease_);
  } catch (const Error&) {
    return;  // The holder's own writes find out if the lease is lost.
  }
}

}  // namespace holdfast
