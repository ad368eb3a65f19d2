#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "collectives/host_exchange.h"
#include "collectives/nccl_link.h"
#include "core/math/vector_math.h"

namespace holdfast {

/// Exchanges blocks in a GPU's memory. Their labels go through a HostExchange, and their values
/// from GPU to GPU if the roster uses NCCL and it has connected. Otherwise the values are staged:
/// copied through the host, where a member without a GPU can read them too.
///
/// A round over NCCL takes two of the host's. The first tells each member what to receive, so no
/// kernel spins for a peer that is still computing. The second says that each member's transfers
/// have ended well, since one that aborts may leave garbage with the others and no error.
///
/// An error of the GPU itself is thrown out of the event loop.
class GpuExchange final : public Exchange {
 public:
  struct Options {
    HostExchange::Options host;
    /// The kind of host memory that staged values are put in.
    Memory memory = Memory::shared;
    std::shared_ptr<VectorMath> math;
    std::uint32_t ordinal = 0;
    /// Tells the GPU from all others. If it is empty, NCCL is not offered.
    std::string uuid;
    /// Is called when `poll` may have something new to say, though no event was passed on.
    std::function<void()> on_change;
  };

  /// `runtime` must outlive it, and it must outlive the runtime's tasks.
  GpuExchange(Runtime& runtime, Options options);

  void join(Roster roster) override;
  const Roster& roster() const override { return host_.roster(); }
  void begin(Round round, Instant deadline) override;
  RoundState poll() override;
  std::span<const ExchangeBlock> from(std::size_t member) const override;
  void abort(std::string why) override;
  const ExchangeFailure& failure() const override { return host_.failure(); }

  void received(LinkId link, Message message, Payload payload) override {
    host_.received(link, message, std::move(payload));
  }
  void closed(LinkId link, std::string_view why) override { host_.closed(link, why); }
  void on_tick() override { host_.on_tick(); }
  void describe(GroupReport& report) const override;

 private:
  enum class Stage : std::uint8_t { over, copying, staged, announced, transferring, confirming };
  struct Copy {
    Payload from;
    Payload to;
  };

  void stage_sends();
  void stage_receives();
  void announce();
  void transfer();
  /// Fills `received_` with the labels of the host's round, and memory for their values.
  void allocate_receives();
  /// Makes the `copies` from or to the GPU in the background, and goes on with `then`.
  void copy(std::vector<Copy> copies, bool is_upload, std::function<void()> then);
  void fail_for_nccl(const std::exception_ptr& error);

  Runtime& runtime_;
  Options options_;
  HostExchange host_;
  ElasticPool host_buffers_;
  ElasticPool gpu_buffers_;
  std::optional<NcclLink> nccl_;
  /// How often NCCL has failed since its last good round.
  std::uint32_t nccl_failures_ = 0;
  /// Rises when a round is given up, so that its copies end in nothing.
  std::uint64_t attempt_ = 0;

  Stage stage_ = Stage::over;
  Instant deadline_;
  /// Once this fence has passed, the sends are written and nothing reads the buffers of earlier
  /// rounds.
  Fence fence_ = Fence::none;
  Round sent_;
  Round received_;
};

}  // namespace holdfast
