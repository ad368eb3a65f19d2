#include "collectives/mpi_relay.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "collectives/mpi_channel.h"
#include "collectives/poll_pacer.h"
#include "core/base/awake_clock.h"
#include "core/base/error.h"
#include "core/base/thread.h"
#include "core/net/event_loop.h"
#include "core/protocol/actor.h"

namespace holdfast {
namespace {

/// Data moves only while MPI is polled, so a transfer that has begun is polled more often.
constexpr Duration kPauseInTransfer = std::chrono::microseconds(50);
/// About what the other end takes to copy a few megabytes.
constexpr Duration kAwakeInTransfer = std::chrono::microseconds(500);
/// The worker's next block waits out a pause, so pauses stay short.
constexpr Duration kLongestPause = std::chrono::milliseconds(2);
/// The other ranks answer within a tick, unless they are frozen.
constexpr Duration kTimeToClose = std::chrono::seconds(2);

}  // namespace

/// The bridge does not order blocks: the worker drops what is late, and holds what is early.
class MpiRelay::Bridge final : public Node {
 public:
  Bridge(std::span<const int> worker_ranks, const NetOptions& options, Listener listener)
      : ranks_(worker_ranks.begin(), worker_ranks.end()),
        loop_(std::in_place, options),
        channel_(open_mpi_channel(
            {.buffer_for = [this](int rank, auto message,
                                  std::size_t floats) { return buffer_for(rank, message, floats); },
             .take = [this](int rank, auto message,
                            const Payload& payload) { pass_on(rank, message, payload); }})) {
    loop_->accept_from(std::move(listener));
    loop_->on_ring(doorbell_, [this] { poll(); });
  }

  void run(const Log& log) {
    try {
      loop_->run_until_exit(*this);
      close_channel();
    } catch (const std::exception& error) {
      log(std::string("the MPI relay has failed: ") + error.what());
    }
    loop_.reset();
  }

  /// For any thread.
  void stop() {
    is_stopped_ = true;
    doorbell_.ring();
  }

 private:
  using RoundId = std::pair<ExchangeId, std::uint64_t>;
  /// The newest rounds that have gone to a rank and have come whole from it.
  struct Traffic {
    RoundId sent;
    RoundId arrived;
    /// The rank's blocks are received into these buffers, by the parity of the round and the
    /// block's index.
    std::map<std::pair<std::uint64_t, std::uint32_t>, std::shared_ptr<Buffer>> buffers;
    ExchangeId buffers_for = ExchangeId::none;
  };

  void on_frame(LinkId link, std::span<const std::byte> bytes, Payload payload) override {
    const Message message = codec_.decode(bytes);
    if (const auto* relayed = as<RelayedBlock>(message)) {
      if (relayed->worker >= ranks_.size()) throw Error("a member of the group has no MPI rank");
      const int rank = ranks_[relayed->worker];
      traffic_[rank].sent = {relayed->block.exchange, relayed->block.round};
      channel_->send(rank, codec_.encode(&relayed->block), std::move(payload));
      pacer_ = {};
      doorbell_.ring();
    } else if (as<Heartbeat>(message) != nullptr) {
      worker_ = link;
      await_nothing();
      loop_->send(link, bytes, {});
    }
  }

  void on_close(LinkId link, std::string_view /*why*/) override {
    if (link == worker_) await_nothing();
  }

  // What nobody awaits is still received, so that its sender can let go of it.
  void on_tick() override { doorbell_.ring(); }

  void close_channel() {
    worker_ = LinkId::none;
    const Instant deadline = awake_now() + kTimeToClose;
    for (const PollPacer pacer; awake_now() < deadline; pacer.pause()) {
      channel_->close();
      channel_->poll();
      if (channel_->is_closed()) return;
    }
  }

  void await_nothing() {
    for (auto& [rank, traffic] : traffic_) traffic.sent = {};
  }

  void poll() {
    if (is_stopped_) return loop_->exit(0);
    if (channel_->poll()) {
      pacer_ = {};
      return doorbell_.ring();
    }
    const bool is_awaiting = std::ranges::any_of(
        traffic_, [](const auto& entry) { return entry.second.arrived < entry.second.sent; });
    const bool is_in_round = std::ranges::any_of(
        traffic_, [](const auto& entry) { return entry.second.sent != RoundId{}; });
    if (is_in_round && (channel_->is_receiving() || (channel_->is_sending() && !is_awaiting))) {
      pacer_.pause(pacer_.waited() < kTick ? kPauseInTransfer : kLongestPause, kAwakeInTransfer);
    } else if (is_awaiting) {
      pacer_.pause(kLongestPause);
    } else {
      return;
    }
    doorbell_.ring();
  }

  // A sender is at most one round ahead of the worker, so two sets of buffers take turns. Rounds of
  // two rosters are in no such order.
  std::shared_ptr<Buffer> buffer_for(int rank, std::span<const std::byte> bytes,
                                     std::size_t floats) {
    const BlockMessage& block = block_in(bytes);
    Traffic& traffic = traffic_[rank];
    if (std::exchange(traffic.buffers_for, block.exchange) != block.exchange)
      traffic.buffers.clear();
    std::shared_ptr<Buffer>& buffer = traffic.buffers[{block.round % 2, block.index}];
    if (!buffer || buffer->values().size() < floats) {
      buffer = std::make_shared<Buffer>(floats + (floats / 8), Memory::shared);
    }
    return buffer;
  }

  void pass_on(int rank, std::span<const std::byte> bytes, const Payload& payload) {
    const BlockMessage& block = block_in(bytes);
    if (block.index + 1 == block.count) traffic_[rank].arrived = {block.exchange, block.round};
    if (worker_ != LinkId::none) loop_->send(worker_, bytes, payload);
  }

  const BlockMessage& block_in(std::span<const std::byte> bytes) {
    const auto* block = as<BlockMessage>(codec_.decode(bytes));
    if (block == nullptr) throw Error("a rank has sent something other than a block");
    return *block;
  }

  const std::vector<int> ranks_;
  std::atomic<bool> is_stopped_ = false;
  Doorbell doorbell_;
  /// Ending it closes the worker's link.
  std::optional<EventLoop> loop_;
  std::unique_ptr<MpiChannel> channel_;
  Codec codec_;
  PollPacer pacer_;
  LinkId worker_ = LinkId::none;
  std::map<int, Traffic> traffic_;
};

MpiRelay::MpiRelay(std::span<const int> worker_ranks, const NetOptions& options) {
  Listener listener = listen_on({}, Reach::loopback, true);
  address_ = listener.address;
  bridge_ = std::make_unique<Bridge>(worker_ranks, options, std::move(listener));
  thread_ = start_thread("relay", [this, log = options.log] { bridge_->run(log); });
}

MpiRelay::~MpiRelay() { bridge_->stop(); }

}  // namespace holdfast
