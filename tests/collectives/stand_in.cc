// As much of CUDA and NCCL as the module calls, on host memory and the project's transport, so that
// the module's own logic runs without a GPU. It behaves as NCCL's guide says: calls stay "in
// progress" for a while, a collective that fails never ends, and misuse is refused.

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <thread>
#include <utility>

#include "net/job_key.h"
#include "tests/collectives/meeting.h"

namespace {

using holdfast::Communicator;
using holdfast::expect;
using holdfast::far_ahead;
using Work = std::function<void(Communicator&)>;

constexpr int kPollsInProgress = 2;

}  // namespace

// The names below are NVIDIA's.
// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

struct CUstream_st {
  std::atomic<bool> is_busy = false;
};

struct ncclComm {
  holdfast::Listener listener;
  std::unique_ptr<Communicator> group;
  /// The last call is launched when NCCL has been polled this many more times.
  int polls_left = kPollsInProgress;
  Work queued;
  cudaStream_t stream = nullptr;
  std::jthread kernel;

  /// Of the open group of calls.
  std::vector<std::span<const float>> sends;
  std::vector<std::span<float>> receives;

  ncclResult_t enqueue(cudaStream_t on, Work work) {
    expect(polls_left == 0, "a call waits until the last one is no longer in progress");
    polls_left = kPollsInProgress;
    queued = std::move(work);
    stream = on;
    return ncclInProgress;
  }

  void launch() {
    stream->is_busy = true;
    kernel = std::jthread([this, work = std::exchange(queued, {})] {
      try {
        work(*group);
      } catch (const holdfast::CollectiveError&) {
        return;
      }
      stream->is_busy = false;
    });
  }

  std::span<float> in_place(const void* part, void* whole, std::size_t count) const {
    expect(part == static_cast<float*>(whole) + (count * index_of(group->roster().self)),
           "a share lies in its place");
    return {static_cast<float*>(whole), count * group->roster().size()};
  }
};

namespace {

/// NCCL's groups of calls name no communicator, and a member has one at a time.
thread_local ncclComm* last_polled = nullptr;

}  // namespace

const char* cudaGetErrorString(cudaError_t) { return "the stand-in failed"; }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }

cudaError_t cudaMalloc(void** start, std::size_t bytes) {
  *start = std::calloc(bytes, 1);
  return cudaSuccess;
}

cudaError_t cudaFree(void* start) {
  std::free(start);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return stream->is_busy ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  expect(!stream->is_busy, "nobody blocks behind a collective");
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  std::memcpy(to, from, bytes);
  return cudaStreamSynchronize(stream);
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  holdfast::fill_random(std::as_writable_bytes(std::span(id->internal)));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  expect(config->blocking == 0, "the communicator does not block");
  holdfast::Roster roster{.names = std::vector<std::string>(ranks),
                          .self = holdfast::rank_at(rank)};
  std::memcpy(&roster.id, id.internal, sizeof roster.id);
  *made = new ncclComm{.listener = listen_on({}, holdfast::Reach::loopback, true)};
  (*made)->group = meet(roster, (*made)->listener, holdfast::NetOptions::Encryption::never);
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  last_polled = comm;
  if (comm->polls_left > 0) --comm->polls_left;
  if (comm->polls_left == 0 && comm->queued) comm->launch();
  *state = comm->polls_left > 0 ? ncclInProgress : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) { return comm->enqueue(comm->stream, {}); }

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  expect(comm->stream == nullptr || !comm->stream->is_busy, "only an abort stops a collective");
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  comm->group->abort("aborted");
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclBroadcast(const void*, void* values, std::size_t count, ncclDataType_t, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return comm->enqueue(stream, [=](Communicator& group) {
    group.broadcast({static_cast<float*>(values), count}, holdfast::rank_at(root), far_ahead());
  });
}

ncclResult_t ncclAllReduce(const void*, void* values, std::size_t count, ncclDataType_t,
                           ncclRedOp_t, ncclComm_t comm, cudaStream_t stream) {
  return comm->enqueue(stream, [=](Communicator& group) {
    group.all_reduce({static_cast<float*>(values), count}, far_ahead());
  });
}

ncclResult_t ncclReduceScatter(const void* whole, void* share, std::size_t count, ncclDataType_t,
                               ncclRedOp_t, ncclComm_t comm, cudaStream_t stream) {
  const std::span<float> values = comm->in_place(share, const_cast<void*>(whole), count);
  return comm->enqueue(stream,
                       [=](Communicator& group) { group.reduce_scatter(values, far_ahead()); });
}

ncclResult_t ncclAllGather(const void* share, void* whole, std::size_t count, ncclDataType_t,
                           ncclComm_t comm, cudaStream_t stream) {
  const std::span<float> values = comm->in_place(share, whole, count);
  return comm->enqueue(stream, [=](Communicator& group) { group.all_gather(values, far_ahead()); });
}

ncclResult_t ncclGroupStart() {
  last_polled->sends.assign(last_polled->group->roster().size(), {});
  last_polled->receives.assign(last_polled->group->roster().size(), {});
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* values, std::size_t count, ncclDataType_t, int peer,
                      ncclComm_t comm, cudaStream_t) {
  comm->sends.at(peer) = {static_cast<const float*>(values), count};
  return ncclSuccess;
}

ncclResult_t ncclRecv(void* values, std::size_t count, ncclDataType_t, int peer, ncclComm_t comm,
                      cudaStream_t) {
  comm->receives.at(peer) = {static_cast<float*>(values), count};
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  ncclComm* comm = last_polled;
  return comm->enqueue(comm->stream, [comm](Communicator& group) {
    const Communicator::Runs runs = group.exchange(comm->sends, far_ahead());
    for (std::size_t peer = 0; peer < runs.size(); ++peer) {
      expect(runs[peer].size() == comm->receives[peer].size(), "a receive matches its send");
      std::ranges::copy(runs[peer], comm->receives[peer].begin());
    }
  });
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
