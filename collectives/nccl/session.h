#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <future>
#include <memory>
#include <span>

#include "collectives/first_failure.h"
#include "collectives/nccl_group.h"

namespace holdfast {

/// Each throws Error unless all went well. NCCL's "in progress" counts as well.
void check_cuda(cudaError_t status);
void check_nccl(ncclResult_t result);

/// A non-blocking NCCL communicator, with its stream and device memory. For one thread at a time,
/// which calls `select` first. Failures are thrown as Error, after which only `end` may be called.
class NcclSession {
 public:
  /// Begins to join the others. Waits end early once `failure`, which must outlive it, has one.
  NcclSession(const Roster& roster, const NcclTicket& ticket, std::uint32_t gpu,
              const FirstFailure& failure);
  NcclSession(const NcclSession&) = delete;
  NcclSession& operator=(const NcclSession&) = delete;
  NcclSession(NcclSession&&) = delete;
  NcclSession& operator=(NcclSession&&) = delete;
  /// Ends it, and waits a bounded time for that.
  ~NcclSession();

  void select() const;
  ncclComm_t communicator() const { return resources_->communicator; }
  cudaStream_t stream() const { return resources_->stream; }

  /// Device memory, whose contents are lost at the next call.
  std::span<float> room_for(std::size_t floats);
  /// Between any two kinds of memory. The stream must be idle, and is so afterwards.
  void copy(std::span<const float> from, std::span<float> to) const;

  /// Waits until NCCL has done the host's part of the last call, as it must before the next.
  void await_host(Instant deadline) const;
  /// Waits for that, and then for the GPU.
  void await_device(Instant deadline) const;

  /// Stops what runs and frees everything, on another thread, because NCCL may block in that.
  void end();

 private:
  struct Resources {
    int gpu = 0;
    cudaStream_t stream = nullptr;
    ncclComm_t communicator = nullptr;
    std::span<float> memory;

    void release(bool is_sound) const;
  };

  /// Throws what has gone wrong in the background.
  bool is_in_progress() const;
  void insist(Instant deadline) const;

  const FirstFailure& failure_;
  /// NCCL's own thread may write to it until the communicator is freed.
  std::unique_ptr<Resources> resources_;
  std::future<void> ended_;
};

}  // namespace holdfast
