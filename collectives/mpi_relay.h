#pragma once

#include <memory>
#include <span>
#include <thread>

#include "core/base/address.h"
#include "core/net/net_options.h"

namespace holdfast {

/// Carries one worker's blocks over MPI, on a thread of its own, for as long as it lives. It runs
/// in the supervisor, because Open MPI fails the job if a process that holds a rank dies, and
/// supervisors do not. The two share their buffers, so MPI makes the only copy. If MPI fails, the
/// relay ends, and the worker sees its link close.
///
/// MPI must be initialized with MPI_THREAD_SERIALIZED, and be left alone meanwhile.
class MpiRelay {
 public:
  /// `worker_ranks` has each worker's rank in the world, by its index. Throws Error.
  MpiRelay(std::span<const int> worker_ranks, const NetOptions& options);
  MpiRelay(const MpiRelay&) = delete;
  MpiRelay& operator=(const MpiRelay&) = delete;
  /// Waits for its thread, which MPI may keep for ever if a rank has left without a word.
  ~MpiRelay();

  /// On loopback.
  const Address& address() const { return address_; }

 private:
  class Bridge;

  std::unique_ptr<Bridge> bridge_;
  Address address_;
  std::jthread thread_;
};

}  // namespace holdfast
