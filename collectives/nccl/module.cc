#include "collectives/nccl/module.h"

#include <cuda_runtime_api.h>
#include <fmt/core.h>
#include <nccl.h>

#include <cstring>
#include <thread>
#include <utility>

#include "collectives/poll_pacer.h"
#include "core/base/error.h"

// Only sends and receives are used, since NCCL's own sums are made in an order of its choosing. The
// communicator is non-blocking and every wait polls: a kernel whose peer has died never ends.

namespace holdfast {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw Error(fmt::format("CUDA: {}", cudaGetErrorString(status)));
}

void check(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const std::string_view detail = ncclGetLastError(nullptr);
  throw Error(
      fmt::format("NCCL: {}{}{}", ncclGetErrorString(result), detail.empty() ? "" : ": ", detail));
}

void insist(const NcclWait& wait) {
  if (*wait.is_aborted) throw Error("NCCL was aborted");
  if (wait.now() >= wait.deadline) throw Error("waited in vain for the other GPUs");
}

/// All that NCCL's threads and kernels may touch until the communicator has been aborted.
struct Resources {
  explicit Resources(std::uint32_t ordinal) : gpu(static_cast<int>(ordinal)) {}
  Resources(const Resources&) = delete;
  Resources& operator=(const Resources&) = delete;
  ~Resources() {
    cudaSetDevice(gpu);
    if (communicator != nullptr) ncclCommAbort(communicator);
    if (stream != nullptr) cudaStreamSynchronize(stream);
    if (stream != nullptr) cudaStreamDestroy(stream);
    cudaFree(greetings);
  }

  int gpu;
  cudaStream_t stream = nullptr;
  ncclComm_t communicator = nullptr;
  /// A float for each member.
  void* greetings = nullptr;
  NcclTransfers under_way;
};

class Communicator final : public NcclCommunicator {
 public:
  explicit Communicator(std::uint32_t gpu) : own_(std::make_unique<Resources>(gpu)) {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() override {
    std::thread([own = std::move(own_)]() mutable { own.reset(); }).detach();
  }

  void connect(const NcclMember& member, const NcclWait& wait) {
    ncclUniqueId id{};
    if (member.ticket.size() != sizeof id) throw Error("a ticket is of another version of NCCL");
    std::memcpy(&id, member.ticket.data(), sizeof id);
    check(cudaSetDevice(own_->gpu));
    check(cudaStreamCreateWithFlags(&own_->stream, cudaStreamNonBlocking));
    check(cudaMalloc(&own_->greetings, member.members * sizeof(float)));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    check(ncclCommInitRankConfig(&own_->communicator, static_cast<int>(member.members), id,
                                 static_cast<int>(member.rank), &config));
    await_host(wait);

    // NCCL connects two members when they first talk, which would otherwise hold up a step.
    auto* greetings = static_cast<float*>(own_->greetings);
    run_group(wait, [&] {
      for (std::size_t other = 0; other < member.members; ++other) {
        if (other == member.rank) continue;
        send(other, {greetings + member.rank, 1});
        receive(other, {greetings + other, 1});
      }
    });
  }

  void transfer(NcclTransfers transfers, const NcclWait& wait) override {
    check(cudaSetDevice(own_->gpu));
    own_->under_way = std::move(transfers);
    run_group(wait, [&] {
      for (const auto& [to, values] : own_->under_way.sends) send(to, values.values());
      for (const auto& [from, values] : own_->under_way.receives) receive(from, values.values());
    });
    own_->under_way = {};
  }

 private:
  // The errors of `send` and `receive` are reported when their group ends.
  void send(std::size_t to, std::span<const float> values) const {
    ncclSend(values.data(), values.size(), ncclFloat, static_cast<int>(to), own_->communicator,
             own_->stream);
  }
  void receive(std::size_t from, std::span<const float> into) const {
    ncclRecv(const_cast<float*>(into.data()), into.size(), ncclFloat, static_cast<int>(from),
             own_->communicator, own_->stream);
  }

  template <class Calls>
  void run_group(const NcclWait& wait, const Calls& calls) const {
    check(ncclGroupStart());
    calls();
    check(ncclGroupEnd());
    // NCCL's kernel is on the stream only once the host's part is done.
    await_host(wait);
    for (const PollPacer pacer;; pacer.pause()) {
      const cudaError_t status = cudaStreamQuery(own_->stream);
      // NCCL is asked after the stream: a kernel that ends because of an error leaves garbage.
      const bool is_busy = is_in_progress() || status == cudaErrorNotReady;
      if (!is_busy) return check(status);
      insist(wait);
    }
  }

  /// Throws what has gone wrong in the background.
  bool is_in_progress() const {
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(own_->communicator, &state));
    check(state);
    return state == ncclInProgress;
  }

  void await_host(const NcclWait& wait) const {
    for (const PollPacer pacer; is_in_progress(); pacer.pause()) insist(wait);
  }

  std::unique_ptr<Resources> own_;
};

}  // namespace

void holdfast_nccl_ticket(std::vector<std::byte>& ticket) {
  ncclUniqueId id{};
  check(ncclGetUniqueId(&id));
  const auto bytes = std::as_bytes(std::span(&id, 1));
  ticket.assign(bytes.begin(), bytes.end());
}

void holdfast_nccl_connect(const NcclMember& member, const NcclWait& wait,
                           std::unique_ptr<NcclCommunicator>& made) {
  auto communicator = std::make_unique<Communicator>(member.gpu);
  communicator->connect(member, wait);
  made = std::move(communicator);
}

}  // namespace holdfast
