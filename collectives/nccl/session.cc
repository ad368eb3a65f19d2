#include "collectives/nccl/session.h"

#include <fmt/core.h>

#include <bit>
#include <thread>
#include <utility>

#include "collectives/poll_pacer.h"

namespace holdfast {
namespace {

constexpr Duration kTimeToFlush = std::chrono::seconds(2);
constexpr Duration kTimeToEnd = std::chrono::seconds(5);

/// Whether all that was sent has left.
bool flush(ncclComm_t communicator) {
  const Instant deadline = Instant::clock::now() + kTimeToFlush;
  ncclResult_t state = ncclSuccess;
  if (ncclCommGetAsyncError(communicator, &state) != ncclSuccess || state != ncclSuccess)
    return false;
  state = ncclCommFinalize(communicator);
  for (const PollPacer pacer; state == ncclInProgress && Instant::clock::now() < deadline;) {
    pacer.pause();
    if (ncclCommGetAsyncError(communicator, &state) != ncclSuccess) return false;
  }
  return state == ncclSuccess;
}

}  // namespace

void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw Error(fmt::format("CUDA: {}", cudaGetErrorString(status)));
}

void check_nccl(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const std::string_view detail = ncclGetLastError(nullptr);
  throw Error(
      fmt::format("NCCL: {}{}{}", ncclGetErrorString(result), detail.empty() ? "" : ": ", detail));
}

void NcclSession::Resources::release(bool is_sound) const {
  cudaSetDevice(gpu);
  if (communicator != nullptr) {
    is_sound&& flush(communicator) ? ncclCommDestroy(communicator) : ncclCommAbort(communicator);
  }
  cudaFree(memory.data());
  if (stream != nullptr) cudaStreamDestroy(stream);
}

NcclSession::NcclSession(const Roster& roster, const NcclTicket& ticket, std::uint32_t gpu,
                         const FirstFailure& failure)
    : failure_(failure), resources_(std::make_unique<Resources>()) {
  resources_->gpu = static_cast<int>(gpu);
  select();
  check_cuda(cudaStreamCreateWithFlags(&resources_->stream, cudaStreamNonBlocking));
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  try {
    check_nccl(ncclCommInitRankConfig(&resources_->communicator, static_cast<int>(roster.size()),
                                      std::bit_cast<ncclUniqueId>(ticket),
                                      static_cast<int>(roster.self), &config));
  } catch (const Error&) {
    end();
    throw;
  }
}

NcclSession::~NcclSession() {
  end();
  if (ended_.valid()) ended_.wait_for(kTimeToEnd);
}

void NcclSession::end() {
  if (!resources_) return;
  std::packaged_task task([resources = std::move(resources_), is_sound = !failure_.get()] {
    resources->release(is_sound);
  });
  ended_ = task.get_future();
  std::thread(std::move(task)).detach();
}

void NcclSession::select() const { check_cuda(cudaSetDevice(resources_->gpu)); }

std::span<float> NcclSession::room_for(std::size_t floats) {
  std::span<float>& memory = resources_->memory;
  if (memory.size() < floats) {
    check_cuda(cudaFree(std::exchange(memory, {}).data()));
    const std::size_t size = floats + (floats / 8);
    void* start = nullptr;
    check_cuda(cudaMalloc(&start, size * sizeof(float)));
    memory = {static_cast<float*>(start), size};
  }
  return memory.first(floats);
}

// It blocks, so it is never queued behind a collective, which may not end.
void NcclSession::copy(std::span<const float> from, std::span<float> to) const {
  expect(from.size() <= to.size(), "a copy has room");
  if (from.empty()) return;
  check_cuda(
      cudaMemcpyAsync(to.data(), from.data(), from.size_bytes(), cudaMemcpyDefault, stream()));
  check_cuda(cudaStreamSynchronize(stream()));
}

bool NcclSession::is_in_progress() const {
  ncclResult_t state = ncclSuccess;
  check_nccl(ncclCommGetAsyncError(communicator(), &state));
  check_nccl(state);
  return state == ncclInProgress;
}

void NcclSession::insist(Instant deadline) const {
  failure_.throw_if_any();
  if (Instant::clock::now() >= deadline) throw Error("waited in vain for the other GPUs");
}

void NcclSession::await_host(Instant deadline) const {
  for (const PollPacer pacer; is_in_progress(); pacer.pause()) insist(deadline);
}

void NcclSession::await_device(Instant deadline) const {
  await_host(deadline);
  for (const PollPacer pacer;; pacer.pause()) {
    const cudaError_t status = cudaStreamQuery(stream());
    // Asked second: a kernel that ends because of an error leaves garbage.
    const bool is_busy = is_in_progress() || status == cudaErrorNotReady;
    if (!is_busy) return check_cuda(status);
    insist(deadline);
  }
}

}  // namespace holdfast
