#pragma once

#include <future>
#include <optional>
#include <thread>

#include "core/storage/lease.h"

namespace holdfast {

/// Looks after a claimed lease where no event loop does, and gives it up at the end. For one
/// thread.
class HeldLease {
 public:
  /// `store` must outlive it.
  HeldLease(LeaseStore& store, Lease lease) : store_(store), lease_(std::move(lease)) {}
  HeldLease(const HeldLease&) = delete;
  HeldLease& operator=(const HeldLease&) = delete;
  HeldLease(HeldLease&&) = delete;
  HeldLease& operator=(HeldLease&&) = delete;
  /// Releases the lease unless it is on offer. If that cannot be written, it lapses.
  ~HeldLease();

  /// Renews it on a thread of its own, from now on.
  void keep_renewing();
  /// Stops renewing, and leaves the lease to the caller.
  Lease hand_over();

 private:
  void stop_renewing();
  void try_to_renew();

  LeaseStore& store_;
  /// It belongs to `renewer_` while that runs.
  std::optional<Lease> lease_;
  std::promise<void> stop_;
  std::jthread renewer_;
};

}  // namespace holdfast
