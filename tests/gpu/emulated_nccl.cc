// As much of NCCL and CUDA as collectives/nccl/module.cc calls, on emulated GPUs and through files
// in the working directory. It behaves as NCCL's guide says: calls stay "in progress" for a while,
// a dead peer is not noticed, and misuse is refused.
//
// No communicator can be made while the file `no-nccl` is there. The member that removes
// `nccl-fault` sends garbage and then fails, as one that is aborted in mid-transfer may.

#include <cuda_runtime_api.h>
#include <fmt/core.h>
#include <nccl.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "core/base/error.h"
#include "tests/gpu/emulated_gpu.h"

namespace {

using holdfast::expect;

constexpr int kPollsInProgress = 2;

struct Run {
  int peer = 0;
  void* data = nullptr;
  std::size_t bytes = 0;
};

}  // namespace

// The names below are NVIDIA's.
// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

struct CUstream_st {
  std::atomic<bool> is_busy = false;
};

struct ncclComm {
  std::uint32_t ticket = 0;
  int rank = 0;
  /// The last group is launched when NCCL has been polled this many more times.
  int polls_left = kPollsInProgress;
  std::vector<Run> sends;
  std::vector<Run> receives;
  cudaStream_t stream = nullptr;
  /// The first group moves the module's own floats, which are the host's here.
  bool is_greeting = true;
  /// By sender and receiver.
  std::map<std::pair<int, int>, std::uint64_t> moved;
  std::atomic<bool> has_failed = false;
  std::jthread kernel;

  std::string next_file(int from, int to) {
    return fmt::format("nccl.{}.{}.{}.{}", ticket, from, to, moved[{from, to}]++);
  }

  void send(const Run& run, bool is_garbage) {
    std::vector<char> bytes(run.bytes, '\xFF');
    if (!is_greeting && !is_garbage) {
      holdfast::read_emulated(run.data, std::as_writable_bytes(std::span(bytes)));
    }
    const std::string file = next_file(rank, run.peer);
    std::ofstream(file + ".part").write(bytes.data(), std::ssize(bytes));
    std::filesystem::rename(file + ".part", file);
  }

  bool receive(const Run& run, const std::stop_token& stop) {
    const std::string file = next_file(run.peer, rank);
    while (!std::filesystem::exists(file)) {
      if (stop.stop_requested()) return false;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    expect(std::filesystem::file_size(file) == run.bytes, "a receive matches its send");
    std::vector<char> bytes(run.bytes);
    std::ifstream(file).read(bytes.data(), std::ssize(bytes));
    std::filesystem::remove(file);
    if (!is_greeting) holdfast::write_emulated(std::as_bytes(std::span(bytes)), run.data);
    return true;
  }

  void launch() {
    stream->is_busy = true;
    kernel = std::jthread([this, out = std::exchange(sends, {}),
                           in = std::exchange(receives, {})](const std::stop_token& stop) {
      const bool is_faulty = !is_greeting && !out.empty() && ::unlink("nccl-fault") == 0;
      for (const Run& run : out) send(run, is_faulty);
      for (const Run& run : in) {
        if (!receive(run, stop)) break;
      }
      is_greeting = false;
      has_failed = is_faulty;
      stream->is_busy = false;
    });
  }
};

namespace {

/// NCCL's groups of calls name no communicator.
thread_local ncclComm* in_group = nullptr;

ncclResult_t add_to_group(std::vector<Run> ncclComm::* runs, const Run& run, ncclComm_t comm,
                          cudaStream_t stream) {
  expect(comm->polls_left == 0 && !stream->is_busy, "a call waits until the last one has ended");
  expect(run.peer != comm->rank && run.bytes > 0, "a run goes to another member");
  in_group = comm;
  comm->stream = stream;
  (comm->*runs).push_back(run);
  return ncclSuccess;
}

}  // namespace

const char* cudaGetErrorString(cudaError_t) { return "the emulation failed"; }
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
  expect(!stream->is_busy, "nobody blocks behind a transfer");
  return cudaSuccess;
}

const char* ncclGetErrorString(ncclResult_t) { return "unhandled system error"; }
const char* ncclGetLastError(ncclComm_t) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::uint32_t number = std::random_device()();
  std::memcpy(id->internal, &number, sizeof number);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  expect(config->blocking == 0, "the communicator does not block");
  if (std::filesystem::exists("no-nccl")) return ncclSystemError;
  *made = new ncclComm{.rank = rank};
  std::memcpy(&(*made)->ticket, id.internal, sizeof(std::uint32_t));
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  if (comm->polls_left > 0) {
    --comm->polls_left;
    if (comm->polls_left == 0 && comm->stream != nullptr) comm->launch();
  }
  *state = comm->polls_left > 0 ? ncclInProgress : ncclSuccess;
  if (comm->has_failed) *state = ncclSystemError;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() { return ncclSuccess; }

ncclResult_t ncclSend(const void* values, std::size_t count, ncclDataType_t, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return add_to_group(&ncclComm::sends, {peer, const_cast<void*>(values), count * sizeof(float)},
                      comm, stream);
}

ncclResult_t ncclRecv(void* values, std::size_t count, ncclDataType_t, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add_to_group(&ncclComm::receives, {peer, values, count * sizeof(float)}, comm, stream);
}

ncclResult_t ncclGroupEnd() {
  expect(in_group != nullptr, "a group has calls");
  std::exchange(in_group, nullptr)->polls_left = kPollsInProgress;
  return ncclInProgress;
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
