#pragma once

#include <span>
#include <thread>

#include "allreduce/relay.h"
#include "net/event_loop.h"

namespace holdfast {

/// Runs a RoundRelay over MPI on a thread of its own, for as long as it lives. An MpiWorld that can
/// train must outlive it, and be left alone meanwhile.
class MpiRelay {
 public:
  /// `worker_ranks` has each worker's rank in the world. Throws Error.
  MpiRelay(std::span<const int> worker_ranks, const NetOptions& options, Duration patience);
  MpiRelay(const MpiRelay&) = delete;
  MpiRelay& operator=(const MpiRelay&) = delete;
  ~MpiRelay() { relay_.stop(); }

  /// On loopback.
  const Address& address() const { return address_; }

 private:
  std::unique_ptr<EventLoop> loop_;
  RoundRelay relay_;
  Address address_;
  std::jthread thread_;
};

}  // namespace holdfast
